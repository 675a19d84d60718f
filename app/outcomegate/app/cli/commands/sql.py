"""The `sql` command."""

import sys
from typing import Annotated

from typer import Argument

from outcomegate.app.cli.connection import connect_backend
from outcomegate.app.cli.options import (
    ConfigOption,
    DbOption,
    EngineOption,
    FromOption,
    OutputOption,
    RowFormatOption,
    UrlOption,
)
from outcomegate.app.cli.output import write_output
from outcomegate.core.errors import UserError
from outcomegate.core.text_files import decode_text


def run_query(
    query: Annotated[str, Argument(help="One SELECT statement in DuckDB's dialect; - reads it from standard input.")],
    row_format: RowFormatOption = "table",
    output: OutputOption = None,
    exports: FromOption = None,
    engine: EngineOption = "duckdb",
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Run a read-only SQL query.

    The views include spans, trials, llm_calls, tool_calls, effects and evidence. The policy's [limits] restrict the
    query's duration and the size of its result.
    """
    from outcomegate.analyzer.queries.result_formats import render_row_chunks

    if row_format == "parquet" and not output and sys.stdout.isatty():
        raise UserError("--format parquet cannot write to a terminal: pass --output")
    with connect_backend(db, config, url, exports=exports, engine=engine) as backend:
        rows = backend.run_sql(decode_text(sys.stdin.buffer.read()) if query == "-" else query)
    write_output(render_row_chunks(rows, row_format), output)
