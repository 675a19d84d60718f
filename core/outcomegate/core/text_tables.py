"""Formats text tables with aligned columns."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from outcomegate.core.formatting import escape_control_characters


def format_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return `rows` as aligned text below the underlined `headers`."""
    return format_columns(zip(headers, *rows, strict=True))


def format_columns(columns: Iterable[Sequence[str]]) -> str:
    """Return `columns` as aligned text. The first value of each column is its header."""
    return "\n".join("  ".join(row).rstrip() for row in zip(*map(_pad_column, columns), strict=True))


def _pad_column(column: Sequence[str]) -> list[str]:
    text = "".join(column)
    is_printable_ascii = text.isascii() and text.isprintable()
    values = column if is_printable_ascii else list(map(escape_control_characters, column))
    widths = list(map(len if is_printable_ascii else cell_len, values))
    max_width = max(widths)
    padded = [value + " " * (max_width - width) for value, width in zip(values, widths, strict=True)]
    padded.insert(1, "─" * max_width)
    return padded
