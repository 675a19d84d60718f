"""The `backup` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from outcomegate.app.cli.options import ConfigOption, DbOption, UrlOption
from outcomegate.app.cli.output import print_status
from outcomegate.app.runtime.output_files import check_outside_store, open_output
from outcomegate.app.runtime.server_info import find_server
from outcomegate.core.errors import UserError


def back_up_store(
    file: Annotated[
        Path, Argument(dir_okay=False, help="Path of the backup. An existing file is replaced once it is complete.")
    ],
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Write a consistent backup of the store.

    The server may keep running. The backup is itself a store, and any DuckDB client can query its views.
    """
    from outcomegate.app.backends.connect import Target, open_backend

    target, backup_path = Target(db, config, url), file.resolve()
    check_outside_store(file, target.store_path)
    if find_server(backup_path) or Path(f"{backup_path}.wal").exists():
        raise UserError(f"{file} is a store in use: name another file")
    if backup_path.exists() and not backup_path.is_file():
        raise UserError(f"{file} is not a regular file")
    if backup_path.exists() and Path(f"{backup_path}.lock").exists():
        from outcomegate.core.storage.compaction import is_unchanged_backup

        if not is_unchanged_backup(backup_path):
            raise UserError(f"{file} is a store that has been written to, not a backup: name another file or remove it")
    with open_backend(target) as backend, open_output(backup_path) as stream:
        backend.write_backup(stream)
    print_status(f"Wrote {file}, {backup_path.stat().st_size / 1e6:,.1f} MB.")
