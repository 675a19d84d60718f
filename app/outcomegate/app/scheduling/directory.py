"""Delivers a report to a directory, writing each file atomically."""

from datetime import datetime
from pathlib import Path

from outcomegate.analyzer.gate.report import Report
from outcomegate.analyzer.reports.render import FORMAT_SUFFIXES, render_report
from outcomegate.core.atomic_files import write_atomically
from outcomegate.core.config.schedules import Schedule
from outcomegate.core.config.secrets import expand_variables
from outcomegate.core.errors import UserError


def write_report_files(schedule: Schedule, base_directory: Path, scheduled_for: datetime, report: Report) -> list[str]:
    """Write `report` in each format of `schedule`, and return the file names, which sort by `scheduled_for`.

    A relative `schedule.directory` is resolved against `base_directory`.
    """
    directory = base_directory / Path(expand_variables(schedule.directory, "directory")).expanduser()
    stem = f"{schedule.file_prefix}-{scheduled_for:%Y%m%dT%H%M%SZ}"
    formats_by_name = {stem + FORMAT_SUFFIXES[report_format]: report_format for report_format in schedule.formats}
    try:
        for file_name, report_format in formats_by_name.items():
            with write_atomically(directory / file_name) as file:
                file.write(render_report(report, report_format).encode())
    except OSError as error:
        raise UserError(f"cannot write to {directory}: {error.strerror}") from None
    return list(formats_by_name)
