"""Renders the prompt templates, which are stored beside the code that uses them."""

import functools
import hashlib
import re
from pathlib import Path
from typing import Any, Literal

import jinja2

from folioscope.agent.evidence.page_text import PAGE_CHARS, format_region_text
from folioscope.domain.corpus import PageRegion, RenderedRegion
from folioscope.domain.pages import join_words
from folioscope.domain.readers import ImagePart, Message

_TEMPLATE_ROOT = Path(__file__).parent
_IMAGE_DELIMITER = "\x00"
_CONTROL_TOKEN = re.compile(r"<(?=[^\s<>]{1,40}>)")  # such as <|im_end|> or <image>, which servers parse in any text


def render_message(role: Literal["system", "user"], template: str, **variables: Any) -> Message:
    """Render `template`. A RenderedRegion variable becomes an image part; every other value becomes escaped text."""
    pieces = _get_environment().get_template(f"{template}.jinja").render(variables).split(_IMAGE_DELIMITER)
    parts = (ImagePart(sha256=piece) if index % 2 else piece.strip("\n") for index, piece in enumerate(pieces))
    return Message(role=role, parts=tuple(part for part in parts if part))


def build_assistant_message(reply: str) -> Message:
    """Wrap an earlier reply for inclusion in a later prompt."""
    return Message(role="assistant", parts=(_escape_text(reply),))


@functools.cache
def compute_prompts_hash() -> str:
    digest = hashlib.sha256()
    for path in sorted(_TEMPLATE_ROOT.rglob("*.jinja")):
        digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:16]


def _format_variable(value: Any) -> str:
    if isinstance(value, RenderedRegion):
        return f"{_IMAGE_DELIMITER}{value.image}{_IMAGE_DELIMITER}"
    if isinstance(value, PageRegion):
        return _escape_text(
            f"{value.source.document_name}, page {value.source.page}{'' if value.is_page else ', detail'}"
        )
    return _escape_text(str(value))


def _escape_text(text: str) -> str:
    return _CONTROL_TOKEN.sub("< ", text.replace(_IMAGE_DELIMITER, ""))


@functools.cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATE_ROOT),
        undefined=jinja2.StrictUndefined,
        finalize=_format_variable,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters["as_lines"] = lambda words: join_words(words, "\n")
    environment.filters["as_text"] = functools.partial(format_region_text, max_chars=PAGE_CHARS)
    return environment
