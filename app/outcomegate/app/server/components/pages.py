"""The routes of the web pages, and the sign-in link in the startup banner."""

from starlette.routing import BaseRoute

from outcomegate.app.backends.server_context import ServerContext
from outcomegate.app.web import compare, console, overview, queue, reports, trial, trials
from outcomegate.app.web.sessions import build_sign_in_link
from outcomegate.app.web.site import Site


def build_routes(context: ServerContext) -> list[BaseRoute]:
    """Return the routes of all pages and form actions."""
    site = Site(context)
    return [
        *site.build_common_routes(),
        site.build_page_route("/", overview.render_overview),
        site.build_page_route("/trials", trials.render_trials),
        site.build_page_route("/trial", trial.render_trial),
        site.build_page_route("/span", trial.render_span),
        site.build_page_route("/effects", queue.render_unknown_effects),
        site.build_action_route("/effects/check", queue.submit_recheck),
        site.build_action_route("/effects/resolve", queue.submit_resolution),
        site.build_page_route("/unmatched", queue.render_unmatched_evidence),
        site.build_action_route("/unmatched/dismiss", queue.submit_dismissal),
        site.build_page_route("/compare", compare.render_comparison),
        site.build_page_route("/reports", reports.render_reports),
        site.build_page_route("/report", reports.render_issued_report),
        site.build_page_route("/sql", console.render_console),
        site.build_page_route("/sql.csv", console.download_csv),
    ]


def build_banner_lines(context: ServerContext) -> list[str]:
    """Return the banner lines with the sign-in link."""
    return ["", "The web pages (this link signs you in, for the next hour):", f"  {build_sign_in_link(context)}"]
