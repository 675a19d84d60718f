"""The models in the `sql` directory, and the macros that they use."""

import re
from importlib.resources import files
from string import Template

from outcomegate.analyzer.models.model import Model, parse_model
from outcomegate.analyzer.models.sql_files import read_sql
from outcomegate.core.sql_expressions import quote_literal
from outcomegate.semconv import gap_patterns, patterns

_COLUMN_COMMENT = re.compile(r'^    .*?"?(\w+)"?,? -- (.+)$', re.MULTILINE)


def _read_models(*directories: str) -> dict[str, Model]:
    paths = (path for directory in directories for path in (files(__package__) / "sql" / directory).iterdir())
    return {
        path.name.removesuffix(".sql"): parse_model(path.read_text(encoding="utf-8"))
        for path in sorted(paths, key=lambda path: path.name)
    }


TRACE_MODELS = _read_models("records", "traces", "trace_gaps")
"""The first stage, which works within each trace."""
TRIAL_MODELS = _read_models("trials", "effects", "evidence", "trial_gaps")
"""The second stage, which joins traces and evidence into trials."""
VIEWS = _read_models("views")
"""The models that users query."""

MACROS = Template(read_sql(__package__, "macros")).safe_substitute(
    {name: quote_literal(value) for name, value in (vars(patterns) | vars(gap_patterns)).items() if name.isupper()}
)
SETUP_SQL = f"""
    -- The planner underestimates the models' rows, and would pick a quadratic join.
    set asof_loop_join_threshold = 0;
    -- It would concatenate the long rows that the store's padding keeps apart.
    set global enable_caching_operators = false;
    -- It takes a fifth of the time of planning the models, and makes them no faster.
    set disabled_optimizers = 'projection_pullup';
    {MACROS}"""
"""Prepares a DuckDB instance to run the models."""


def parse_view_comments(view: str) -> tuple[str, dict[str, str]]:
    """Return the description of `view`, and that of each of its columns."""
    sql = VIEWS[view].sql
    return sql.partition("\n")[0].removeprefix("-- "), dict(_COLUMN_COMMENT.findall(sql))
