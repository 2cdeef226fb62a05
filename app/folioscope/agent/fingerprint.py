"""The prompt fingerprint: a hash of what a policy sends to the reader, stored with each trained model.

The policy runs on synthetic pages and replies, and the resulting prompts are hashed. Changing a template, a reply
schema or the message order changes the hash. Changing another policy or a comment does not.
"""

import contextlib
import hashlib
import json
import random
from collections.abc import Mapping, Sequence
from typing import Any

from folioscope.agent.loop import run_episode
from folioscope.agent.options import RunOptions
from folioscope.agent.structured_output import InvalidReplyError
from folioscope.domain.bindings import BindingResult
from folioscope.domain.corpus import Binding, DocumentSummary, Hit, PageFilter, PageRegion, PageSelection, ScopeSummary
from folioscope.domain.elements import OutlineEntry
from folioscope.domain.errors import ConfigurationError
from folioscope.domain.geometry import Box, Size
from folioscope.domain.pages import EncodedImage, PageRef, Word
from folioscope.domain.readers import AnswerSpan, Family, PolicyName, Prompt, PromptConfig, ReaderCard, Reply, Style
from folioscope.domain.values import ModelId

_RUN_COUNT = 60  # enough to cover every branch of the templates
_PAGE_COUNT = 3
_OPTIONAL_LISTS = {"requests", "calculations", "sweep", "table", "excluded", "unanswered", "open_parts"}
_OPTIONAL_TEXTS = {"problem", "phrase"}
_LINE_BOX = Box(0.1, 0.1, 0.5, 0.15)


def compute_prompt_config(policy: PolicyName, family: Family, style: Style, options: RunOptions) -> PromptConfig:
    recorder = _PromptRecorder(ReaderCard(model=ModelId(name="probe", revision=None), family=family, style=style))
    sequential_options = options.model_copy(update={"parallel_calls": 1})  # the replies share one random sequence
    for seed in range(_RUN_COUNT):
        recorder.rng.seed(seed)
        with contextlib.suppress(InvalidReplyError):
            run_episode(
                "How many?", policy, reader=recorder, text_reader=recorder, corpus=recorder, options=sequential_options
            )
    digest = hashlib.sha256("".join(sorted(recorder.prompts)).encode()).hexdigest()[:16]
    return PromptConfig(
        policy=policy, family=family, style=style, options=options.model_dump(mode="json"), prompts_hash=digest
    )


def require_current_prompts(model: str, trained: PromptConfig) -> None:
    """Reject a model trained on different prompts. It can silently perform worse than an untrained one."""
    options = RunOptions.model_validate(trained.options, extra="ignore")
    current_hash = compute_prompt_config(trained.policy, trained.family, trained.style, options).prompts_hash
    if current_hash != trained.prompts_hash:
        message = f"{model} was trained on the prompts {trained.prompts_hash} of {trained.policy}, now {current_hash}."
        hint = "Distil and train it again, or serve it with the release of Folioscope that trained it."
        raise ConfigurationError("prompts_changed", message, hint)


class _PromptRecorder:
    """A synthetic corpus, reader and text reader that records each prompt."""

    def __init__(self, card: ReaderCard) -> None:
        self.card, self.model, self.rng = card, card.model, random.Random()
        self.prompts: set[str] = set()

    def search(self, query: str, k: int) -> list[Hit]:
        pages = (
            PageRef(document_id="d", document_name="d.pdf", version_id="v", page=n + 1) for n in range(_PAGE_COUNT)
        )
        return [
            Hit(source=p, score=0, region=_LINE_BOX, text="7", size=Size(1200, 1600), line_height=0.05) for p in pages
        ]

    def describe_scope(self, hits: Sequence[Hit]) -> ScopeSummary:
        section = OutlineEntry(kind="section", title="A", level=1, page=1, last_page=1)
        document = DocumentSummary(
            version_id="v", name="d.pdf", page_count=_PAGE_COUNT, metadata={"a": 1}, outline=(section,)
        )
        return ScopeSummary(documents=(document,), is_complete=self.rng.random() < 0.7)

    def select_pages(self, page_filter: PageFilter, limit: int) -> PageSelection:
        pages = tuple(map(PageRegion.from_hit, self.search("", limit)))
        return PageSelection(pages=pages, total=len(pages), page_count=len(pages))

    def render_thumbnails(self, version_id: str, page_numbers: Sequence[int], size: Size) -> EncodedImage:
        return EncodedImage(b"grid", size)

    def bind_question(self, question: str, hits: Sequence[Hit], value: str | None) -> Binding:
        return Binding(result=BindingResult(outcome="undecided"))

    def render_region(self, source: PageRef, box: Box, size: Size) -> tuple[EncodedImage, tuple[Word, ...]]:
        words = (Word("7", _LINE_BOX, 0),) if source.page > 1 else ()
        return EncodedImage(f"{source.page}".encode(), size), words

    def extract(self, question: str, passage: str) -> AnswerSpan:
        return AnswerSpan(start=0, end=0, margin=0)

    def reply(self, prompt: Prompt, images: Mapping[str, EncodedImage]) -> Reply:
        self.prompts.add(prompt.model_dump_json(include={"messages", "json_schema", "choices"}))
        text = json.dumps(self._sample_value("", prompt.json_schema)) if prompt.json_schema else "7"
        return Reply(text=text, input_tokens=0, output_tokens=0)

    def _sample_value(self, key: str, schema: Mapping[str, Any]) -> Any:
        sample = self.rng.random()  # the only method whose sequence is stable across Python versions
        if "enum" in schema:
            return schema["enum"][int(sample * len(schema["enum"]))]
        if "properties" in schema:
            return {name: self._sample_value(name, subschema) for name, subschema in schema["properties"].items()}
        if key == "box":
            return [10, 10, 100, 100] if sample < 0.8 else []
        if key in _OPTIONAL_LISTS and sample < 0.6:
            return []
        if "items" in schema:
            return [self._sample_value(key, schema["items"]) for _ in range(schema.get("minItems", 1))]
        if schema["type"] == "string":
            return "c1" if key == "expression" else "" if key in _OPTIONAL_TEXTS and sample < 0.6 else "7"
        return sample < 0.7 if schema["type"] == "boolean" else 1 + (sample < 0.3)
