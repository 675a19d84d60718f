"""Renders the templates of the web pages, and builds their URLs."""

from functools import cache
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader

from outcomegate.analyzer.reports import trial_text
from outcomegate.analyzer.reports.html import create_environment
from outcomegate.app.web.content import format_content, list_properties
from outcomegate.core.formatting import format_percentage_points


def render_template(template: str, **variables: Any) -> str:
    """Return the HTML of the file `template` with `variables`."""
    return _get_environment().get_template(template).render(variables)


def build_url(path: str, /, **parameters: object) -> str:
    """Return `path` with a query string of the `parameters` that are neither None nor empty."""
    query = urlencode({name: value for name, value in parameters.items() if value not in (None, "")}, doseq=True)
    return f"{path}?{query}" if query else path


def _build_trial_url(trial_id: str) -> str:
    return build_url("/trial", id=trial_id)


@cache
def _get_environment() -> Environment:
    environment = create_environment(PackageLoader(__package__))
    environment.auto_reload = False
    environment.globals.update(trial_text=trial_text, build_url=build_url, build_trial_url=_build_trial_url)
    environment.filters.update(
        format_content=format_content,
        format_integer="{:,}".format,
        format_percentage_points=format_percentage_points,
        list_properties=list_properties,
    )
    return environment
