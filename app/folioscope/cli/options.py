"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DataDirOption = Annotated[
    Path | None, Option(help="The data directory. By default FOLIOSCOPE_DATA_DIR or your user's.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
AnswerIdArgument = Annotated[str, Argument(metavar="ID", help="The answer's id.")]
CollectionOption = Annotated[str | None, Option(help="The collection; `default` if omitted.")]
CollectionsOption = Annotated[
    list[str] | None, Option("--collection", help="The collection; `default` if omitted. Repeatable.")
]
CollectionArgument = Annotated[str, Argument(help="The collection's name.")]
DocumentIdsOption = Annotated[list[str] | None, Option("--document", help="Only this document, by id. Repeatable.")]
FilterOption = Annotated[str | None, Option(help='Only documents with this metadata, as JSON: {"year": 2026}.')]
