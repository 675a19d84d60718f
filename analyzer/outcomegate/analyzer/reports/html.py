"""Renders the gate report as one self-contained page, from templates and a stylesheet that the web pages share."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, PrefixLoader, StrictUndefined

from outcomegate.analyzer.gate import comparison_text
from outcomegate.analyzer.gate.report import Report
from outcomegate.analyzer.reports import charts, report_text
from outcomegate.core import formatting


def create_environment(*loaders: BaseLoader) -> Environment:
    """Return a Jinja environment with the templates of `loaders`, and the report's under `report/`.

    The report has links only where the variables `build_trial_url` and `build_check_url` are set.
    """
    environment = Environment(
        loader=ChoiceLoader([*loaders, PrefixLoader({"report": PackageLoader(__package__)})]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        escape_control_characters=formatting.escape_control_characters,
        format_fraction=formatting.format_fraction,
        format_percent=formatting.format_percent,
        format_usd=formatting.format_usd,
        pluralize=formatting.pluralize,
    )
    environment.globals.update(
        report_text=report_text,
        comparison_text=comparison_text,
        geometry=charts,
        build_trial_url=None,
        build_check_url=None,
    )
    return environment


@cache
def read_stylesheet() -> str:
    """Return the report's CSS."""
    return (files(__package__) / "templates" / "report.css").read_text(encoding="utf-8")


def render_html(report: Report) -> str:
    """Return `report` as an HTML document whose content security policy allows only its inline stylesheet."""
    css = read_stylesheet()
    css_hash = b64encode(sha256(css.encode()).digest()).decode()
    return _get_environment().get_template("report/page.html").render(report=report, css=css, css_hash=css_hash)


_get_environment = cache(create_environment)
