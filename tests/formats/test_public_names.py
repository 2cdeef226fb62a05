"""Pins the names that users' programs depend on. After adding one, run `python -m tests.formats.test_public_names`."""

import asyncio
import json
from pathlib import Path
from unittest import mock

import pytest
import typer

from folioscope.api.app import create_app
from folioscope.api.mcp_tools import build_mcp_server
from folioscope.cli.main import app
from folioscope.settings import iter_variables
from folioscope_workers.main import app as worker_app

PIN_DIRECTORY = Path(__file__).parent / "pins"


def drop_descriptions(node):
    if isinstance(node, dict):
        is_description = {
            key: key in ("description", "summary") and isinstance(value, str) for key, value in node.items()
        }
        return {key: drop_descriptions(value) for key, value in node.items() if not is_description[key]}
    return list(map(drop_descriptions, node)) if isinstance(node, list) else node


def describe_openapi():
    return drop_descriptions(create_app(mock.MagicMock()).openapi()) | {"info": None}


def describe_command(command):
    if hasattr(command, "commands"):
        return {name: describe_command(child) for name, child in command.commands.items()}
    return [p.opts + p.secondary_opts if p.param_type_name == "option" else "ARGUMENT" for p in command.params]


def describe_names():
    tools = asyncio.run(build_mcp_server(mock.MagicMock()).list_tools())
    return {
        "folioscope": describe_command(typer.main.get_command(app)),
        "folioscope-worker": describe_command(typer.main.get_command(worker_app)),
        "mcp_tools": {tool.name: list(tool.input_schema["properties"]) for tool in tools},
        "settings": sorted(name for name, _ in iter_variables()),
    }


PINS = {"openapi.json": describe_openapi, "names.json": describe_names}


@pytest.mark.parametrize("file_name", PINS)
def test_public_names_are_unchanged(file_name):
    assert json.loads(json.dumps(PINS[file_name]())) == json.loads((PIN_DIRECTORY / file_name).read_text())


if __name__ == "__main__":
    PIN_DIRECTORY.mkdir(exist_ok=True)
    for file_name, describe in PINS.items():
        (PIN_DIRECTORY / file_name).write_text(json.dumps(describe(), indent=1, sort_keys=True) + "\n")
