"""Recognises requests that a web page on another site can make a browser send to a loopback server."""

import socket
from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

_PRIVATE_SUFFIXES = (".localhost", ".localdomain", ".local", ".internal")
"""Public DNS cannot resolve these, so a remote site cannot rebind them."""


def is_cross_site(headers: Mapping[str, str]) -> bool:
    """Return whether `Origin` is not loopback, or a browser sent a public `Host`.

    An exporter sends no `Origin`, and may use any `Host`: a tunnel or a proxy forwards the original name.
    """
    is_browser = headers.get("user-agent", "").startswith("Mozilla/")
    return has_foreign_origin(headers) or (is_browser and has_public_host(headers))


def has_foreign_origin(headers: Mapping[str, str]) -> bool:
    """Return whether there is an `Origin` that is not loopback, such as the `null` of a sandboxed page."""
    return "origin" in headers and not _is_loopback(_parse_hostname(headers["origin"]))


def has_public_host(headers: Mapping[str, str]) -> bool:
    """Return whether `Host` is a name that a remote site could control, and so rebind to a loopback address."""
    hostname = _parse_hostname(f"//{headers.get('host', '')}")
    is_private = "." not in hostname or hostname.endswith(_PRIVATE_SUFFIXES) or hostname == socket.gethostname().lower()
    return not is_private and _parse_ip_address(hostname) is None


def _is_loopback(hostname: str) -> bool:
    address = _parse_ip_address(hostname)
    return address.is_loopback if address else f".{hostname}".endswith(".localhost")


def _parse_hostname(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").removesuffix(".")
    except ValueError:
        return ""


def _parse_ip_address(hostname: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(hostname)
    except ValueError:
        return None
