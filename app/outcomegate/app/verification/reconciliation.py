"""Finds the effects that exist in a target system and in no trace, with a verifier's `inventory` query."""

from collections import Counter
from typing import TYPE_CHECKING, cast

import pyarrow as pa
import pyarrow.compute as pc

from outcomegate.app.verification.clients.verifier_client import VerifierClient
from outcomegate.app.verification.targets import RunSql
from outcomegate.app.verification.verdicts import build_verifier_fields
from outcomegate.core.time import get_utc_now
from outcomegate.semconv.evidence import Evidence

if TYPE_CHECKING:
    from outcomegate.app.verification.clients.sql import SqlClient

_KNOWN_KEYS_QUERY = """
    select idempotency_key from effects where idempotency_key is not null and status <> 'denied'
    union all
    select idempotency_key from evidence
    where idempotency_key is not null and trial_id is null and verifier = $verifier"""


def find_untraced_effects(client: VerifierClient, run_sql: RunSql) -> list[Evidence]:
    """Return a record for each key in the inventory of `client` that no effect and no earlier record has.

    `client` must belong to a `sql` verifier. The status is `unavailable`, so that the verifier's `query` decides the
    verdict if the trace is received later.
    """
    since = run_sql("select min(start_time) as since from trials", {})["since"][0].as_py()
    if since is None:
        return []
    raw_keys = client.call_target(lambda target_client: cast("SqlClient", target_client).fetch_inventory(since))
    keys = pa.array([key.strip() for key in raw_keys if key.strip()], pa.string())
    known_keys = run_sql(_KNOWN_KEYS_QUERY, {"verifier": client.verifier.name})["idempotency_key"]
    untraced_counts = Counter(keys.filter(pc.invert(pc.is_in(keys, known_keys))).to_pylist())
    base_record = build_verifier_fields(client.verifier) | Evidence(
        status="unavailable", observed_at=get_utc_now(), detail="exists in the target system, but in no trace"
    )
    return [base_record | Evidence(idempotency_key=key, count=count) for key, count in untraced_counts.items()]
