import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Option, Typer

from folioscope.cli import output
from folioscope.cli.connection import connect, parse_json_option
from folioscope.cli.options import CollectionOption, DataDirOption, DocumentIdsOption, FilterOption, JsonOption
from folioscope.domain.errors import ConflictError, InvalidRequestError

if TYPE_CHECKING:
    from folioscope.client import Client
    from folioscope.schemas.extractions import ExportFormat, ExtractionCell, ExtractionSummary

app = Typer()
extractions_app = Typer(help="List, cancel and delete extractions.", no_args_is_help=True)
ExtractionIdArgument = Annotated[str, Argument(metavar="ID", help="The extraction's id.")]
_SCHEMA_BY_TYPE: dict[str, dict[str, Any]] = {
    **{name: {"type": name} for name in ("string", "number", "integer", "boolean")},
    "date": {"type": "string", "format": "date"},
    "list": {"type": "array", "items": {"type": "string"}},
}
_COLUMN = re.compile(r"(?P<name>[^=]+?)(?::\s*(?P<type>[^=:]+?)\s*)?=(?P<question>.+)", re.DOTALL)
_EXPORT_SUFFIXES = (".xlsx", ".csv", ".jsonl")
_COLUMN_HELP = f"NAME:TYPE=QUESTION. The types are {', '.join(_SCHEMA_BY_TYPE)}, or choices like paid|due. Repeatable."
_DOCS_HELP = "Ingest this file or directory, by default into `ad-hoc`, and extract from it. Repeatable."
_COLUMNS_FILE_HELP = "A JSON file with a list of {name, question, schema}."
_REFRESH_HELP = "Update this extraction instead: add any given columns, and compute missing and outdated cells."


@app.command("extract")
def run_extraction(
    column_specs: Annotated[list[str] | None, Option("--column", "-c", help=_COLUMN_HELP)] = None,
    columns_file: Annotated[Path | None, Option(exists=True, dir_okay=False, help=_COLUMNS_FILE_HELP)] = None,
    docs: Annotated[list[Path] | None, Option(exists=True, help=_DOCS_HELP)] = None,
    collection: CollectionOption = None,
    document_ids: DocumentIdsOption = None,
    filter: FilterOption = None,
    file: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="An .xlsx, .csv or .jsonl file.")
    ] = None,
    refresh: Annotated[str | None, Option(metavar="ID", help=_REFRESH_HELP)] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only estimate the reader's calls and tokens.")] = False,
    as_json: JsonOption = False,
    data_dir: DataDirOption = None,
) -> None:
    """Ask every document the same questions, and get a table with a source for each cell."""
    columns = [*_read_columns_file(columns_file), *map(parse_column, column_specs or ())]
    scope = {"collection": collection, "document_ids": document_ids, "filter": parse_json_option(filter, "--filter")}
    if refresh and (docs or dry_run or any(scope.values())):
        raise _build_usage_error("--refresh keeps the extraction's scope.", "Pass only columns and output options.")
    if not (columns or refresh):
        raise _build_usage_error("No column is given.", "Add one like -c 'total:number=What is the total due?'.")
    if file and (file.suffix.lower() not in _EXPORT_SUFFIXES or not file.parent.is_dir()):
        raise _build_usage_error(
            f"--output {file} cannot be written.", "Name an .xlsx, .csv or .jsonl file in a directory that exists."
        )
    with connect(data_dir, load_embedder=bool(docs) or not dry_run) as client:
        if docs:
            scope["collection"] = collection = collection or "ad-hoc"
            scope["document_ids"] = [*(document_ids or ()), *_ingest_documents(client, docs, collection)]
        if dry_run:
            _print_estimate(client, columns, scope, as_json=as_json)
            return
        if refresh and columns:
            client.add_extraction_columns(refresh, columns)
        started = client.refresh_extraction(refresh) if refresh else client.create_extraction(columns, **scope)
        _write_result(client, _wait_with_progress(client, started), file, as_json=as_json)


@extractions_app.command("list")
def list_extractions(
    collection: Annotated[str | None, Option(help="Only this collection.")] = None,
    as_json: JsonOption = False,
    data_dir: DataDirOption = None,
) -> None:
    """List extractions, newest first."""
    with connect(data_dir) as client:
        items = list(client.list_extractions(collection))
    rows = [(item.id, item.name, item.collection, item.status, _describe_progress(item)) for item in items]
    output.print_json_or_table({"items": items}, ["Id", "Name", "Collection", "Status", "Cells"], rows, as_json=as_json)


@extractions_app.command("cancel")
def cancel_extraction(extraction_id: ExtractionIdArgument, data_dir: DataDirOption = None) -> None:
    """Stop an extraction. Its stored cells are kept."""
    with connect(data_dir) as client:
        output.print_message(_describe_progress(client.cancel_extraction(extraction_id)))


@extractions_app.command("delete")
def delete_extraction(extraction_id: ExtractionIdArgument, data_dir: DataDirOption = None) -> None:
    """Delete an extraction. The answers of its cells remain."""
    with connect(data_dir) as client:
        client.delete_extraction(extraction_id)


def parse_column(spec: str) -> dict[str, Any]:
    match = _COLUMN.fullmatch(spec)
    type_name = (match and match["type"]) or "string"
    choices = {"enum": [choice.strip() for choice in type_name.split("|")]} if "|" in type_name else None
    if not match or not (schema := choices or _SCHEMA_BY_TYPE.get(type_name)):
        raise _build_usage_error(f"--column {spec!r} is invalid.", f"Write {_COLUMN_HELP}")
    return {"name": match["name"], "question": match["question"], "schema": schema}


def _read_columns_file(path: Path | None) -> list[Any]:
    columns = parse_json_option(path.read_text("utf-8-sig", "replace"), "--columns-file") if path else []
    if not isinstance(columns, list):
        raise _build_usage_error("--columns-file is not a JSON list.", "Write a list of {name, question, schema}.")
    return columns


def _build_usage_error(message: str, hint: str) -> InvalidRequestError:
    return InvalidRequestError("invalid_request", message, hint)


def _ingest_documents(client: "Client", paths: list[Path], collection: str) -> list[str]:
    from folioscope.cli.progress import show_ingest_progress
    from folioscope.client.sync.ingestion import ingest_paths

    with show_ingest_progress() as on_progress:
        ingested = ingest_paths(client, paths, on_progress, collection=collection)
    output.print_failures(ingested.failures)
    output.print_warnings(ingested.ready)
    if not ingested.ready:
        raise InvalidRequestError("no_documents", "No document could be read from --docs.", "Name a PDF or an image.")
    return [document.id for document in ingested.ready]


def _print_estimate(client: "Client", columns: list[Any], scope: dict[str, Any], *, as_json: bool) -> None:
    estimate = client.estimate_extraction(columns, **scope)
    calls, tokens = (f"{cost.expected:,} (up to {cost.max:,})" for cost in (estimate.calls, estimate.tokens))
    row = (f"{estimate.documents:,}", f"{estimate.pages:,}", f"{estimate.cells:,}", calls, tokens)
    output.print_json_or_table(estimate, ["Documents", "Pages", "Cells", "Calls", "Tokens"], [row], as_json=as_json)


def _wait_with_progress(client: "Client", started: "ExtractionSummary") -> "ExtractionSummary":
    from rich.progress import BarColumn, MofNCompleteColumn, TimeRemainingColumn

    print(f"Extraction {started.id}. If interrupted, continue with --refresh {started.id}.", file=sys.stderr)
    with output.create_progress_bars("Cells", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()) as bars:
        task = bars.add_task("", total=started.progress.cells)
        return client.wait_for_extraction(
            started.id, lambda summary: bars.update(task, completed=summary.progress.cells - summary.progress.pending)
        )


def _write_result(client: "Client", summary: "ExtractionSummary", file: Path | None, *, as_json: bool) -> None:
    if file:
        with file.open("wb") as stream:
            stream.writelines(client.export_extraction(summary.id, cast("ExportFormat", file.suffix.lower()[1:])))
    if as_json:
        fields = summary.model_dump(mode="json", exclude={"total", "next"})
        output.print_json(fields | {"rows": list(client.iter_extraction_rows(summary.id))})
    elif file:
        output.print_message(file)
    else:
        rows = client.iter_extraction_rows(summary.id)
        table = ((row.document_name, *map(_format_cell, row.cells.values())) for row in rows)
        output.print_table(["Document", *(column.name for column in summary.columns)], table)
    print(_describe_progress(summary), file=sys.stderr)
    if summary.status != "done":
        message = summary.error or "The extraction was cancelled."
        raise ConflictError("extraction_incomplete", message, f"Continue with --refresh {summary.id}.")


def _format_cell(cell: "ExtractionCell") -> str:
    value = "; ".join(map(str, cell.value)) if isinstance(cell.value, list) else cell.value
    status = cell.review or ("" if cell.status == "answered" else cell.status.replace("_", " "))
    return " ".join(filter(None, [None if value is None else str(value), status and f"({status})"]))


def _describe_progress(summary: "ExtractionSummary") -> str:
    counts = summary.progress.model_dump(exclude={"documents", "cells"})
    return ", ".join(f"{count:,} {status.replace('_', ' ')}" for status, count in counts.items() if count)
