"""Generates the settings and command line references from the code. Run it with `make docs`."""

import json
import typing
from pathlib import Path

import typer

from folioscope.cli.main import app
from folioscope.settings import iter_variables
from folioscope_workers.main import app as worker_app

DOCS_DIRECTORY = Path(__file__).parent
GENERATED_NOTICE = "<!-- Written by docs/generate.py. -->"


def render_settings_page() -> str:
    lines = [
        "# Settings\n",
        f"{GENERATED_NOTICE}\n",
        "Settings are environment variables. An unknown `FOLIOSCOPE_*` variable is a startup error, so that a typo",
        "does not silently select a default. Lists are JSON.\n",
        "The command line also reads `FOLIOSCOPE_URL` and `FOLIOSCOPE_KEY`, to use a remote server instead of a data",
        "directory.\n",
        "| Variable | Default | Meaning |",
        "|---|---|---|",
    ]
    for name, field in iter_variables():
        default = None if field.default_factory else field.default
        default_text = "" if default is None else f"`{default if isinstance(default, str) else json.dumps(default)}`"
        choices = ", ".join(f"`{choice}`" for choice in _list_choices(field.annotation))
        description = " ".join(f"{field.description} {f'Values: {choices}.' if choices else ''}".split())
        lines.append(f"| `{name}` | {default_text} | {description} |")
    return "\n".join(lines) + "\n"


def render_cli_page() -> str:
    intro = (
        "A command uses the server at `FOLIOSCOPE_URL` if that is set, or else the server that is running on the data\n"
        "directory, or else opens the directory itself. `--data-dir` always means that directory.\n"
    )
    commands = [("folioscope", app), ("folioscope-worker", worker_app)]
    sections = [
        section for name, typer_app in commands for section in _render_sections(name, typer.main.get_command(typer_app))
    ]
    return "\n".join(["# Command line\n", f"{GENERATED_NOTICE}\n", intro, *sections])


def _list_choices(annotation: object) -> list[str]:
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [choice for part in typing.get_args(annotation) for choice in _list_choices(part)]


def _render_sections(name: str, command: typing.Any) -> typing.Iterator[str]:
    if hasattr(command, "commands"):
        for child_name, child in command.commands.items():
            yield from _render_sections(f"{name} {child_name}", child)
        return
    rows = []
    for parameter in command.params:
        is_option = parameter.param_type_name == "option"
        label = (
            " / ".join(parameter.opts + parameter.secondary_opts) if is_option else parameter.metavar or parameter.name
        )
        default = "" if parameter.default is None or parameter.default is False else f" Default: `{parameter.default}`."
        rows.append(f"| `{label if is_option else label.upper()}` | {parameter.help}{default} |\n")
    yield f"## {name}\n\n{command.help.strip()}\n\n| | |\n|---|---|\n{''.join(rows)}"


PAGE_RENDERERS = {"settings.md": render_settings_page, "cli.md": render_cli_page}

if __name__ == "__main__":
    for file, render_page in PAGE_RENDERERS.items():
        (DOCS_DIRECTORY / file).write_text(render_page(), encoding="utf-8")
