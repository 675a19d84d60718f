"""Repeatedly kills a server under load: `python -m tests.endurance.kill_rounds [ROUNDS]`."""

import itertools
import random
import sys
import tempfile
import threading
import time
from contextlib import suppress

import httpx

from tests.endurance.server_and_senders import (
    PROTOBUF,
    RestartableServer,
    RetryingSenders,
    count_spans_by_request,
    create_request_factory,
)
from tests.support.otlp import EPOCH, Span, build_trace_request

SPANS_PER_REQUEST = 100
SMALL_WAL_POLICY = "limits.memory_mib = 256"


def run_kill_rounds(directory, round_count):
    """Kill and restart a server `round_count` times, assert that no data is lost, and return a summary.

    Evidence and prune requests run concurrently, so that a kill may also interrupt a checkpoint or compaction.
    """
    rng, acknowledged_trial_ids, prune_statuses, max_restart_seconds = random.Random(0), set(), [], 0
    spans = [Span("t", attributes={"text": rng.randbytes(200).hex()}, start=60) for _ in range(SPANS_PER_REQUEST)]
    build_request = create_request_factory(build_trace_request(spans).SerializeToString())
    expired_request = create_request_factory(build_trace_request([Span("old", start=-60)]).SerializeToString())(2**39)
    trial_numbers = itertools.count()

    def add_evidence():
        trial_id = f"trial {next(trial_numbers)}"
        if server.post_json("/api/evidence", [{"trial_id": trial_id, "status": "pass"}]).is_success:
            acknowledged_trial_ids.add(trial_id)

    def prune_expired_span():
        server.client.post("/v1/traces", content=expired_request, headers=PROTOBUF)
        prune_statuses.append(
            server.post_json("/api/operations/prune", {"request": {"cutoff": EPOCH.isoformat()}}).status_code
        )

    def repeat_until_killed(send_request):
        with suppress(httpx.TransportError):
            while True:
                send_request()
                time.sleep(0.05)

    def assert_no_loss_or_duplicates():
        """Call this before the senders resume, because a resent request would hide a loss."""
        acknowledged = set(senders.acknowledged)
        span_counts = count_spans_by_request(server)
        stored_trial_ids = [row["trial_id"] for row in server.query_rows("select trial_id from raw_evidence")]
        complete_counts = (SPANS_PER_REQUEST, SPANS_PER_REQUEST)
        assert [number for number in acknowledged if span_counts.get(number) != complete_counts] == [], "spans lost"
        assert all(count == distinct_count for count, distinct_count in span_counts.values()), "spans duplicated"
        assert acknowledged_trial_ids <= set(stored_trial_ids), "evidence lost"
        assert len(stored_trial_ids) == len(set(stored_trial_ids)), "evidence duplicated"

    with RestartableServer(directory, SMALL_WAL_POLICY) as server:
        server.start()
        senders = RetryingSenders(server, 6, build_request, interval_seconds=0.02)
        for number in range(round_count):
            threads = [
                threading.Thread(target=repeat_until_killed, args=[send_request])
                for send_request in (add_evidence, prune_expired_span)[: 1 + number % 2]
            ]
            for thread in threads:
                thread.start()
            min_acknowledged_count = len(senders.acknowledged) + 10
            while len(senders.acknowledged) < min_acknowledged_count and not senders.permanent_errors:
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 1 + 3 * (number % 2)))
            server.kill()
            senders.is_enabled.clear()
            for thread in threads:
                thread.join()
            if number % 5 == 2:  # Kill it again during replay of the write-ahead log.
                server.spawn_process()
                time.sleep(rng.uniform(0.5, 1) * max_restart_seconds)
                server.kill()
            max_restart_seconds = max(max_restart_seconds, server.start())
            assert_no_loss_or_duplicates()
            senders.is_enabled.set()
        senders.stop_and_join()
        assert_no_loss_or_duplicates()
        assert senders.permanent_errors == set() and set(prune_statuses) <= {200}, server.log_text
    return (
        f"{round_count} kills: none lost or duplicated of {len(senders.acknowledged) * SPANS_PER_REQUEST:,} "
        f"acknowledged spans and {len(acknowledged_trial_ids):,} evidence records; "
        f"{len(prune_statuses)} prunes completed; slowest restart {max_restart_seconds:.1f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        print(run_kill_rounds(temporary_directory, int(sys.argv[1]) if sys.argv[1:] else 50))
