"""The `backup` and `restore` commands. Backups and key files are written with owner-only permissions."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

from typer import Argument, Exit, Option, Typer

from folioscope.cli import output
from folioscope.cli.connection import connect
from folioscope.cli.options import DataDirOption

if TYPE_CHECKING:
    from folioscope.client import Client
    from folioscope.services.backup.format import BackupSignature

app = Typer()


@app.command("backup")
def create_backup(
    file: Annotated[Path, Argument(dir_okay=False, help="Where to save it. Only you can read it.")],
    keys: Annotated[bool, Option(help="Copy the data directory's signing keys to FILE.keys.")] = True,
    data_dir: DataDirOption = None,
) -> None:
    """Save documents, vectors, evidence and the audit log, while the service runs."""
    with connect(data_dir) as client:
        signature = save_backup(client, file)
    output.print_message(f"Saved and checked {file}, {file.stat().st_size:,} bytes.")
    if keys and (key_file := save_keys(data_dir, file, signature.signer)):
        output.print_message(
            f"The audit log's signing keys are in {key_file}. A restore needs them; store them separately."
        )
    else:
        output.print_message("It does not hold the audit log's signing keys. A restore needs them, so keep them safe.")


@app.command("restore")
def restore_backup(
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="A backup.")],
    signing_keys: Annotated[Path | None, Option(exists=True, dir_okay=False, help="By default FILE.keys.")] = None,
    key_lost: Annotated[bool, Option("--key-lost", help="Continue without the signing key, with a new one.")] = False,
    data_dir: DataDirOption = None,
) -> None:
    """Restore a backup into a new data directory, or into the empty cluster that the settings name."""
    from folioscope.runtime.restore import restore_installation
    from folioscope.settings import load_settings

    secrets = read_secrets(signing_keys or get_keys_path(file))
    verification = restore_installation(load_settings(data_dir=data_dir), file, secrets, key_lost=key_lost)
    for warning in verification.warnings:
        output.print_message(warning, "yellow")
    if fault := verification.first_fault:
        output.print_message(
            f"Restored, but the audit log does not verify at record {fault.record}: {fault.problem}", "red"
        )
        raise Exit(1)
    output.print_message(f"Restored. The audit log's {verification.records:,} records verify.")


def save_backup(client: "Client", path: Path) -> "BackupSignature":
    from rich.progress import DownloadColumn, TimeElapsedColumn

    from folioscope.services.backup.format import verify_backup

    columns = "Saving", DownloadColumn(), TimeElapsedColumn()
    with _write_atomically(path) as file, output.create_progress_bars(*columns) as bar:
        task = bar.add_task("", total=None)
        for chunk in client.backup():
            bar.advance(task, file.write(chunk))
        return verify_backup(file)[1]


def save_keys(data_dir: Path | None, backup_path: Path, signer: str) -> Path | None:
    """Copy the keys from a local data directory. The API never returns them, or an admin could forge the log."""
    from folioscope.services.audit.keyring import Keyring
    from folioscope.store.data_directory import DataDirectory, get_default_data_dir

    secrets = read_secrets(DataDirectory(data_dir or get_default_data_dir()).path / "signing-keys")
    if not Keyring(secrets, keep=None).has_key(signer):
        return None
    with _write_atomically(get_keys_path(backup_path)) as file:
        file.write(",".join(secrets).encode())
    return get_keys_path(backup_path)


def get_keys_path(backup_path: Path) -> Path:
    return backup_path.with_name(f"{backup_path.name}.keys")


def read_secrets(path: Path) -> list[str]:
    parts = re.split(r"[,\n]", path.read_text(errors="replace")) if path.exists() else []
    return [part.strip() for part in parts if part.strip()]


@contextlib.contextmanager
def _write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Write to a temporary file, and replace `path` only after the block succeeds."""
    descriptor, temporary_path = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w+b") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(temporary_path).replace(path)
    finally:
        Path(temporary_path).unlink(missing_ok=True)
