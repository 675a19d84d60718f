"""The routing that all pages share: authentication, CSRF protection, security headers and error pages."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from outcomegate.analyzer.reports.html import read_stylesheet
from outcomegate.app.backends.server_context import ServerContext
from outcomegate.app.web.rendering import render_template
from outcomegate.app.web.request_context import RequestContext
from outcomegate.app.web.sessions import SESSION_LIFETIME_SECONDS, BrowserSession, SessionStore, exchange_sign_in_key
from outcomegate.collector.receivers.bodies import BodyReader
from outcomegate.collector.receivers.statuses import build_error_response
from outcomegate.core.config.server_settings import Scope
from outcomegate.core.errors import AccessError, ForbiddenError, UserError

_Handler = Callable[[Request], Awaitable[Response]]

_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_ASSET_MEDIA_TYPES = {"pages.css": "text/css", "pages.js": "text/javascript", "icon.svg": "image/svg+xml"}
_MAX_FORM_BYTES = 2**20
_MAX_CONCURRENT_PAGES = 4


class Site:
    """Builds the routes of the pages of `server`, all with the same authentication and security headers."""

    def __init__(self, server: ServerContext) -> None:
        self._server = server
        self._sessions = SessionStore()
        self._body_reader = BodyReader(_MAX_FORM_BYTES)
        self._executor = ThreadPoolExecutor(_MAX_CONCURRENT_PAGES, "page")
        self._cookie_name = f"outcomegate_{urlsplit(server.server_info.url).port}"

    def build_common_routes(self) -> list[Route]:
        """Return the routes for signing in and out, and for static files."""
        return [
            self._build_route("/sign-in", self._handle_sign_in, "GET", "POST"),
            self._build_route("/sign-out", self._handle_sign_out, "POST"),
            *(self._build_route(f"/static/{name}", _serve_asset, "GET") for name in _ASSET_MEDIA_TYPES),
        ]

    def build_page_route(self, path: str, view: Callable[[RequestContext], Response]) -> Route:
        """Return a GET route for `path` that requires the scope `read` and runs `view` on a worker thread."""

        def render_view(context: RequestContext) -> Response:
            self._server.reloader.refresh_policy()
            return self._server.workspace.run_with_cache_recovery(lambda: view(context))

        async def handle_page(request: Request) -> Response:
            context = self._authorize_request(request, "read")
            return await asyncio.wrap_future(self._executor.submit(render_view, context))

        return self._build_route(path, handle_page, "GET")

    def build_action_route(self, path: str, action: Callable[[RequestContext, dict[str, str]], str]) -> Route:
        """Return a POST route for `path` that requires the scope `evidence` and redirects back to the form's page.

        `action` receives the form's fields, and returns the message that this page then displays.
        """

        async def handle_action(request: Request) -> Response:
            context = self._authorize_request(request, "evidence")
            session = context.browser_session
            form = await self._read_form(request, session)
            notice = await asyncio.wrap_future(self._executor.submit(action, context, form))
            if session:
                session.notice, session.user_name = notice, form.get("by", session.user_name)
            return _build_redirect(form.get("back", "/"))

        return self._build_route(path, handle_action, "POST")

    def _build_route(self, path: str, handler: _Handler, *methods: str) -> Route:
        async def handle_request(request: Request) -> Response:
            try:
                response = await handler(request)
            except UserError as error:
                response = _render_error(request, error)
            response.headers.update(_SECURITY_HEADERS)
            return response

        return Route(path, handle_request, methods=methods, name="page")

    def _get_session_id(self, request: Request) -> str:
        return request.cookies.get(self._cookie_name, "")

    def _authorize_request(self, request: Request, scope: Scope) -> RequestContext:
        authorization = request.headers.get("authorization", "")
        has_token = authorization.lower().startswith("bearer")
        session = None if has_token else self._sessions.find_session(self._get_session_id(request))
        caller = self._server.access.authorize(scope, f"Bearer {session.token}" if session else authorization)
        return RequestContext(self._server, request, caller, session)

    async def _read_form(self, request: Request, session: BrowserSession | None) -> dict[str, str]:
        """Return the form's fields. Raise a ForbiddenError if it is cross-origin or lacks the session's CSRF token."""
        headers = request.headers
        if "sec-fetch-site" in headers:
            is_same_origin = headers["sec-fetch-site"] in ("same-origin", "none")
        else:
            is_same_origin = "origin" not in headers or headers["origin"].partition("://")[2] == headers.get("host")
        form = await self._body_reader.read(request, lambda body: dict(parse_qsl(body.decode(errors="replace"))))
        has_csrf_token = not session or hmac.compare_digest(form.get("key", "").encode(), session.csrf_token.encode())
        if not (is_same_origin and has_csrf_token):
            raise ForbiddenError("this form is from another origin or another session; reload the page and try again")
        return form

    async def _handle_sign_in(self, request: Request) -> Response:
        if request.method == "POST":
            form = await self._read_form(request, None)
            token, return_path = form.get("token", "").strip(), form.get("back", "/")
        elif self._sessions.find_session(self._get_session_id(request)):
            return _build_redirect("/")
        elif key := request.query_params.get("key"):
            token, return_path = exchange_sign_in_key(self._server, key), "/"
        else:
            return _render_sign_in_page(request)
        self._server.access.authorize("read", f"Bearer {token}")
        response = _build_redirect(return_path)
        is_secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
        session_id = self._sessions.create_session(token)
        response.set_cookie(self._cookie_name, session_id, SESSION_LIFETIME_SECONDS, secure=is_secure, httponly=True)
        return response

    async def _handle_sign_out(self, request: Request) -> Response:
        session_id = self._get_session_id(request)
        await self._read_form(request, self._sessions.find_session(session_id))
        self._sessions.delete_session(session_id)
        response = _build_redirect("/sign-in")
        response.delete_cookie(self._cookie_name)
        return response


def _render_error(request: Request, error: UserError) -> Response:
    details = build_error_response(error)
    options: dict[str, Any] = {"status_code": details.http_status, "headers": details.http_headers}
    if isinstance(error, AccessError):
        has_credentials = request.url.path == "/sign-in" or "authorization" in request.headers
        return _render_sign_in_page(request, details.message if has_credentials else "", **options)
    return_path = _to_local_path(request.headers.get("referer", "").partition("://")[2].partition("/")[2])
    html = render_template(
        "error.html", context=None, reason=details.message, return_path=return_path, status_code=details.http_status
    )
    return HTMLResponse(html, **options)


def _render_sign_in_page(request: Request, reason: str = "", **response_options: Any) -> Response:
    is_page = request.method == "GET" and request.url.path != "/sign-in"
    return_path = f"{request.url.path}?{request.url.query}".rstrip("?") if is_page else "/"
    html = render_template("sign_in.html", context=None, reason=reason, return_path=return_path)
    return HTMLResponse(html, **response_options)


def _build_redirect(path: str) -> Response:
    return RedirectResponse(_to_local_path(path), 303)


def _to_local_path(path: str) -> str:
    """Return `path` as an absolute path on this origin, which prevents open redirects."""
    return "/" + quote(path, safe="/?&=#%+").lstrip("/")


async def _serve_asset(request: Request) -> Response:
    name = request.url.path.rpartition("/")[2]
    return Response(_read_asset(name), media_type=_ASSET_MEDIA_TYPES[name])


@cache
def _read_asset(name: str) -> str:
    text = (files(__package__) / "static" / name).read_text(encoding="utf-8")
    return read_stylesheet() + text if name.endswith(".css") else text
