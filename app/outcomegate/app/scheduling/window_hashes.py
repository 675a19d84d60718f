"""Detects changed report windows in one query, which is much cheaper than recomputing each window's report."""

from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate

from outcomegate.analyzer.cache.session import Session
from outcomegate.app.scheduling.records import to_stored_value

# Grain: one row per window boundary, with the sum of the row hashes from that boundary up to the next.
_INTERVAL_HASHES_QUERY = """
    with boundaries as (select unnest($boundaries::timestamp[]) as boundary),
    row_hashes as (
        select start_time as time, hash(trial) as row_hash from trials trial where start_time >= $min_time
        union all
        select observed_at, hash(seq) from evidence where unmatched and observed_at >= $min_time
    )
    select boundary, (sum(row_hash) % (1::hugeint << 64))::ubigint as interval_hash
    from row_hashes asof join boundaries on time >= boundary
    group by boundary"""


def compute_window_hashes(session: Session, windows: Sequence[tuple[datetime, datetime]]) -> list[int]:
    """Return, for each half-open window in `windows`, a hash of the trials and unmatched evidence in it.

    The hash is a sum modulo 2**64, so the hashes of overlapping windows are differences of the same prefix sums.
    """
    stored_windows = [(to_stored_value(start), to_stored_value(end)) for start, end in windows]
    boundaries = sorted({time for window in stored_windows for time in window})
    rows = session.fetch_rows(_INTERVAL_HASHES_QUERY, {"boundaries": boundaries, "min_time": boundaries[0]})
    interval_hashes = {row["boundary"]: row["interval_hash"] for row in rows}
    running_sums = accumulate((interval_hashes.get(boundary, 0) for boundary in boundaries), initial=0)
    prefix_sums = dict(zip(boundaries, running_sums, strict=False))
    return [(prefix_sums[end] - prefix_sums[start]) % 2**64 for start, end in stored_windows]
