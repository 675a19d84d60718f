"""The state of one page request: its caller, query parameters and policy, and the URLs derived from them."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from outcomegate.analyzer.cache.session import Session
from outcomegate.analyzer.gate.build import build_report
from outcomegate.analyzer.gate.report import Report, VariantReport
from outcomegate.analyzer.gate.selection import Selection
from outcomegate.app.backends.server_context import ServerContext
from outcomegate.app.runtime.access import Caller
from outcomegate.app.runtime.policy_source import record_source
from outcomegate.app.web.rendering import build_url, render_template
from outcomegate.app.web.sessions import BrowserSession
from outcomegate.core.config.loading import Policy
from outcomegate.core.errors import UserError
from outcomegate.core.time import parse_time

_INHERITED_PARAMETERS = ("since", "until", "service", "environment")
_MAX_INTEGER_DIGITS = 18
"""Any integer of this length fits a BIGINT."""


@dataclass
class RequestContext:
    """One authorized request for a page or an action. Templates read it as `context`."""

    server: ServerContext
    request: Request
    caller: Caller
    browser_session: BrowserSession | None
    """None if the request has a bearer token instead of a session cookie."""

    @cached_property
    def policy(self) -> Policy:
        """The policy for the whole request, even if the server reloads it meanwhile."""
        return self.server.policy

    @property
    def policy_error(self) -> str | None:
        """The error in the server's policy file, or None if the file is valid."""
        return self.policy.source.error

    @cached_property
    def query_params(self) -> dict[str, str]:
        """The non-empty query parameters. A form sends an empty one for each blank field."""
        return {name: value for name, value in self.request.query_params.items() if value}

    @cached_property
    def selection(self) -> Selection:
        """The selection that the query parameters specify."""
        parameters = self.query_params
        return Selection(
            variants=[parameters["variant"]] if "variant" in parameters else [],
            service=parameters.get("service"),
            environment=parameters.get("environment"),
            baseline=parameters.get("baseline"),
            since=parse_time(parameters.get("since")),
            until=parse_time(parameters.get("until")),
        )

    def get_integer(self, name: str) -> int:
        """Return the query parameter `name` as an integer, or 1 if it is absent."""
        return parse_integer(name, self.query_params.get(name, "1"))

    def open_session(self, sql: str | None = None) -> AbstractContextManager[Session]:
        """Return an analyzer session under this request's policy. With `sql`, it serves only that query's models."""
        return self.server.workspace.analyzer.open_session(self.policy.to_analysis_policy(), sql=sql)

    def build_report(self, session: Session, selection: Selection) -> Report:
        """Return the gate report for `selection`, with the source of the policy."""
        report = build_report(session, selection)
        record_source(report, self.policy)
        return report

    def build_url(self, path: str, **parameters: object) -> str:
        """Return the URL of `path` with `parameters` and this request's window, service and environment."""
        return build_url(path, **{name: self.query_params.get(name) for name in _INHERITED_PARAMETERS} | parameters)

    def build_current_url(self, **overrides: object) -> str:
        """Return this request's URL with `overrides`. It resets `page` unless that is among them."""
        parameters = {name: value for name, value in self.query_params.items() if name != "page"}
        return build_url(self.request.url.path, **parameters | overrides)

    def build_trials_url(self, row: VariantReport, **parameters: object) -> str:
        """Return the URL that lists the trials of `row`, with further `parameters`."""
        deployment = {"service": row.service, "environment": row.environment}
        null_fields = ",".join(name for name, value in deployment.items() if value is None)
        return self.build_url("/trials", variant=row.variant, **deployment, without=null_fields, **parameters)

    def pop_notice(self) -> str:
        """Return the result message of the session's last action, or "", and clear it."""
        if not self.browser_session:
            return ""
        notice, self.browser_session.notice = self.browser_session.notice, ""
        return notice

    def render_template(self, template: str, status_code: int = 200, /, **variables: Any) -> Response:
        """Return an HTML response of `template` with `variables`."""
        return HTMLResponse(render_template(template, context=self, **variables), status_code)


def parse_integer(name: str, text: str) -> int:
    """Return `text` as a non-negative integer. Raise a UserError that names the parameter `name` if it is not one."""
    if not (text.isascii() and text.isdigit() and len(text) <= _MAX_INTEGER_DIGITS):
        raise UserError(f"{name} must be a whole number of at most {_MAX_INTEGER_DIGITS} digits, not {text!r}")
    return int(text)
