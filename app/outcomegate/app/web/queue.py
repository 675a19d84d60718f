"""The pages and form actions for unknown effects and unmatched evidence."""

from typing import cast

import pyarrow as pa
from starlette.responses import Response

from outcomegate.analyzer.gate.selection import Selection
from outcomegate.analyzer.queries.listings import list_unknown_effects, list_unmatched_evidence, list_variants
from outcomegate.app.backends.local import LocalBackend
from outcomegate.app.verification.manual_resolution import Resolution, dismiss_evidence, resolve_effect
from outcomegate.app.verification.runner import run_verifiers
from outcomegate.app.web.request_context import RequestContext, parse_integer
from outcomegate.core.errors import UserError


class _AttributingBackend(LocalBackend):
    """A backend that records the caller's token name on evidence, since the name in a form is unauthenticated."""

    def __init__(self, context: RequestContext) -> None:
        super().__init__(context.server.workspace, context.server.policy.to_analysis_policy())
        self._sender = context.caller.name

    def add_evidence(self, records: pa.Table) -> int:
        """Store `records` as sent by the caller, and return their count."""
        return self.workspace.writer.append_evidence(records, is_live=False, sent_by=self._sender)


def render_unknown_effects(context: RequestContext) -> Response:
    """Return one page of the selection's unknown effects."""
    with context.open_session() as session:
        page = list_unknown_effects(session, context.selection, context.get_integer("page"))
        return context.render_template("effects.html", page=page, variant_rows=list_variants(session, Selection()))


def render_unmatched_evidence(context: RequestContext) -> Response:
    """Return one page of the window's unmatched evidence."""
    with context.open_session() as session:
        return context.render_template(
            "unmatched.html", page=list_unmatched_evidence(session, context.selection, context.get_integer("page"))
        )


def submit_recheck(context: RequestContext, form: dict[str, str]) -> str:
    """Run the verifiers for the `effect` of `form` again, and return a message with their results."""
    if "effect" not in form:
        raise UserError("the form field effect is required")
    summaries = run_verifiers(
        context.server.backend,
        context.server.policy,
        state=context.server.workspace.verifier_state,
        recheck=True,
        effect_id=form["effect"],
    )
    results = [
        f"{summary.verifier} reports {status}{''.join(f' ({reason})' for reason in summary.reasons)}"
        for summary in summaries
        for status in summary.counts
    ]
    return f"Checked again: {'; '.join(results)}." if results else "No verifier in the policy checks this effect."


def submit_resolution(context: RequestContext, form: dict[str, str]) -> str:
    """Record the manual resolution in `form`, and return a confirmation message."""
    status = cast(Resolution, form.get("status"))
    resolve_effect(
        _AttributingBackend(context), form.get("effect", ""), status, by=form.get("by", ""), why=form.get("why", "")
    )
    return f"The effect is resolved as {status}."


def submit_dismissal(context: RequestContext, form: dict[str, str]) -> str:
    """Dismiss the evidence record with the `seq` of `form`, and return a confirmation message."""
    seq = parse_integer("seq", form.get("seq", ""))
    dismiss_evidence(_AttributingBackend(context), [seq], by=form.get("by", ""), why=form.get("why", ""))
    return "The record is dismissed, and no longer blocks the gate."
