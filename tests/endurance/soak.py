"""Loads a server with 128 senders and concurrent queries: `python -m tests.endurance.soak [SECONDS] [INTERVAL]`."""

import re
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter

from tests.benchmarks.load import generate_requests
from tests.endurance.server_and_senders import RestartableServer, RetryingSenders, create_request_factory

SENDER_COUNT = 128
SPANS_PER_REQUEST = 500
MAX_RESIDENT_BYTES = 1.5e9
QUERIES = [
    ("/api/sql", {"query": "select name, count(*), avg(duration_ms) from spans group by all"}),
    ("/api/operations/gate", {"request": {}}),
]


def run_soak_test(directory, seconds, interval_seconds=0):
    """Run the load for `seconds`, and assert that no span is lost and that memory stays below MAX_RESIDENT_BYTES."""
    [template] = generate_requests(1, SPANS_PER_REQUEST)
    # The request number replaces the first 8 characters of each trial id, so that trial ids are unique.
    unique_trial_template = re.sub(rb"[0-9a-f]{8}(-[-0-9a-f]{27})", rb"########\1", template)
    stop_event, query_status_counts, resident_bytes = threading.Event(), Counter(), []

    def repeat_query(path, body):
        while not stop_event.wait(1):
            query_status_counts[server.post_json(path, body).status_code] += 1

    with RestartableServer(directory) as server:
        server.start()
        server.client.timeout = None
        senders = RetryingSenders(server, SENDER_COUNT, create_request_factory(unique_trial_template), interval_seconds)
        query_threads = [threading.Thread(target=repeat_query, args=query) for query in QUERIES]
        for thread in query_threads:
            thread.start()
        while len(resident_bytes) < 2 * seconds:
            time.sleep(0.5)
            resident_bytes.append(server.read_memory_bytes("VmRSS"))
        stop_event.set()
        senders.stop_and_join()
        load_end_time, period_length = time.monotonic(), len(resident_bytes) // 5
        periods = [
            resident_bytes[start : start + period_length] for start in range(0, 5 * period_length, period_length)
        ]
        medians, maxima = (
            [round(aggregate(period) / 1e6) for period in periods] for aggregate in (statistics.median, max)
        )
        stored_count = server.query_rows("select count(*) as spans from spans")[0]["spans"]
        acknowledged_count = len(senders.acknowledged) * SPANS_PER_REQUEST
        print(
            f"{seconds} s, {SENDER_COUNT} senders: {acknowledged_count:,} spans acknowledged, {stored_count:,} stored"
            f"\nexport statuses {dict(senders.status_counts)}"
            f"\nMB of memory in five periods: median {medians}, max {maxima}",
            flush=True,
        )
        for thread in query_threads:
            thread.join()
        peak_bytes, query_delay_seconds = server.read_memory_bytes("VmHWM"), time.monotonic() - load_end_time
        print(f"query statuses {dict(query_status_counts)}, the last {query_delay_seconds:.0f} s after the load")
        print(f"peak memory {peak_bytes / 1e6:.0f} MB")
        assert stored_count == acknowledged_count and not senders.permanent_errors, server.log_text
        assert set(query_status_counts) == {200} and peak_bytes < MAX_RESIDENT_BYTES, server.log_text


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_soak_test(temporary_directory, *map(int, sys.argv[1:] or [600]))
