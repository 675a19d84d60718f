"""Limits diagnostics that parse span attributes to recent spans, which is faster and reflects the current set-up."""

from outcomegate.analyzer.cache.session import Session

_MAX_RECENT_SPANS = 100_000


def restrict_to_recent_spans(session: Session) -> None:
    """Override the models of `session`, so that they read only the latest spans and no log records."""
    query = f"""
        select coalesce(min(seq), 0) as min_seq
        from (select seq from raw_spans order by seq desc limit {_MAX_RECENT_SPANS})"""
    min_seq = session.fetch_rows(query)[0]["min_seq"]
    session.override_models(
        {"span_rows": f"from raw_spans where seq >= {min_seq}", "log_rows": "from raw_logs where false"}
    )
