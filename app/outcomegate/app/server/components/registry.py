"""The server's components: their HTTP routes, background tasks and start-up messages."""

from collections.abc import Callable, Coroutine

from starlette.routing import BaseRoute

from outcomegate.app.backends.server_context import ServerContext
from outcomegate.app.server.components import (
    api,
    cache_refresh,
    metrics,
    pages,
    retention,
    scheduled_export,
    schedules,
    verifiers,
)

BACKGROUND_TASKS: tuple[Callable[[ServerContext], Coroutine[None, None, None]], ...] = (
    cache_refresh.refresh_cache_when_idle,
    retention.enforce_retention,
    scheduled_export.run_export_schedule,
    schedules.run_report_schedules,
    verifiers.run_verifiers,
)
"""Each is cancelled when the server stops, and restarted when the policy changes."""


def build_routes(context: ServerContext) -> list[BaseRoute]:
    """Return the HTTP routes of all components."""
    return [*api.build_routes(context), *metrics.build_routes(context), *pages.build_routes(context)]


def build_banner_lines(context: ServerContext) -> list[str]:
    """Return the lines that the server prints once it is ready."""
    return [
        *scheduled_export.build_banner_lines(context),
        *pages.build_banner_lines(context),
        *schedules.build_banner_lines(context),
        *verifiers.build_banner_lines(context),
    ]
