"""Delivers a report to a webhook, signed per Standard Webhooks. The URL is secret, so errors never contain it."""

import asyncio
import json
import logging
from datetime import datetime

import httpx
from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

from outcomegate.analyzer.gate.report import Report
from outcomegate.analyzer.reports.render import render_report
from outcomegate.analyzer.reports.slack import build_slack_message
from outcomegate.core.config.schedules import Schedule
from outcomegate.core.config.secrets import expand_variables
from outcomegate.core.errors import UserError

TIMEOUT_SECONDS = 10

logging.getLogger("httpx").setLevel(logging.WARNING)  # httpx logs each request's URL at level INFO.


def resolve_credentials(schedule: Schedule) -> tuple[httpx.URL, Webhook | None]:
    """Return the webhook URL of `schedule`, and its signer if it has a `webhook_secret`."""
    try:
        url = httpx.URL(expand_variables(schedule.webhook or "", "webhook").strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise UserError("webhook is not an http:// or https:// URL")
    if not schedule.webhook_secret:
        return url, None
    return url, _build_signer(expand_variables(schedule.webhook_secret, "webhook_secret"))


async def post_report(schedule: Schedule, report_id: str, report: Report, now: datetime) -> int:
    """Post `report` to the webhook of `schedule`, with `report_id` as message id, and return the HTTP status code.

    Redirects are not followed, and the response body is not read.
    """
    url, signer = resolve_credentials(schedule)
    is_slack = schedule.webhook_format == "slack"
    body = (json.dumps(build_slack_message(report)) if is_slack else render_report(report, "json")).encode()
    timestamp = str(int(now.timestamp()))
    headers = {"content-type": "application/json", "webhook-id": report_id, "webhook-timestamp": timestamp}
    if signer:
        headers["webhook-signature"] = signer.sign(report_id, now, body)
    try:
        # Creating a client loads the CA certificates, which would block the event loop that also serves ingest.
        client = await asyncio.to_thread(httpx.AsyncClient, timeout=None)
        async with (
            client,
            asyncio.timeout(TIMEOUT_SECONDS),
            client.stream("POST", url, content=body, headers=headers) as response,
        ):
            return response.status_code
    except TimeoutError:
        raise UserError(f"no response within {TIMEOUT_SECONDS} seconds") from None
    except Exception as error:
        raise UserError(f"the request failed: {_format_exception_types(error)}") from None


def _build_signer(secret: str) -> Webhook:
    if not secret.startswith("whsec_"):
        return Webhook(secret.encode())  # Bytes are used as the key itself; a str would be decoded as base64.
    try:
        return Webhook(secret)
    except ValueError, EmptyWebhookSecretError:
        raise UserError("webhook_secret starts with whsec_, but what follows is not base64") from None


def _format_exception_types(error: BaseException) -> str:
    """Return the class names of `error` and its causes. Their messages are omitted, as they may contain the URL."""
    type_names: dict[str, None] = {}
    cause: BaseException | None = error
    while cause:
        type_names[type(cause).__name__] = None
        cause = cause.__cause__ or cause.__context__
    return ", ".join(type_names)
