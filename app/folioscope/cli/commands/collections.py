from typing import Annotated

from typer import Option, Typer, confirm

from folioscope.cli import output
from folioscope.cli.commands import metadata
from folioscope.cli.connection import connect
from folioscope.cli.options import CollectionArgument, DataDirOption, JsonOption

app = Typer(help="List, inspect and delete collections, and load their metadata.", no_args_is_help=True)
app.add_typer(metadata.app)


@app.command("list")
def list_collections(as_json: JsonOption = False, data_dir: DataDirOption = None) -> None:
    """List collections, with their document and page counts."""
    with connect(data_dir) as client:
        items = client.collections()
    rows = [(c.name, c.documents, c.by_status.get("failed", 0), c.searchable_pages) for c in items]
    output.print_json_or_table({"items": items}, ["Name", "Documents", "Failed", "Pages"], rows, as_json=as_json)


@app.command("show")
def show_collection(name: CollectionArgument, data_dir: DataDirOption = None) -> None:
    """Print a collection's documents by status, its pages and its size, as JSON."""
    with connect(data_dir) as client:
        output.print_json(client.collection(name))


@app.command("delete")
def delete_collection(
    name: CollectionArgument,
    yes: Annotated[bool, Option("--yes", help="Skip the confirmation.")] = False,
    data_dir: DataDirOption = None,
) -> None:
    """Delete all its documents. Past answers keep their evidence."""
    with connect(data_dir) as client:
        if not yes:
            confirm(f"Delete its {client.collection(name).documents} documents?", abort=True, err=True)
        client.delete_collection(name)
