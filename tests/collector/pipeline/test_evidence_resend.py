"""Deduplication of evidence records without `observed_at` that are resent to the API."""

from outcomegate.collector.evidence.records import build_evidence_table


def test_repeated_failed_is_a_new_record_after_one_minute(store):
    records = build_evidence_table(
        (status, {"trial_id": status, "status": status}) for status in ("failed", "verified")
    )
    writer = store.workspace.writer
    assert [writer.append_evidence(records, is_live=True) for _ in range(2)] == [2, 0]
    with store.workspace.store.open_transaction() as connection:
        connection.execute("update raw_evidence set received_at = received_at - interval 2 minutes")
    writer.append_evidence(records, is_live=True)
    assert [row["status"] for row in store.query_rows("from evidence order by seq")] == ["failed", "verified", "failed"]
