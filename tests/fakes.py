"""Fake models. They test wiring, not quality."""

import json
import re
import zlib
from typing import get_args

import numpy as np

from folioscope.domain.embedding import normalize_rows
from folioscope.domain.readers import AnswerSpan, PolicyName, ReaderCard, Reply
from folioscope.domain.values import EmbedderCard, ModelId
from folioscope.runtime.model_loader import ModelLoader
from folioscope.text.follow_ups import splice_follow_up
from folioscope.text.questions import strip_format_instructions
from folioscope.text.tokens import extract_terms

POLICIES = get_args(PolicyName)


def get_prompt_text(prompt):
    return "\n".join(part for message in prompt.messages for part in message.parts if isinstance(part, str))


def get_schema_keys(prompt):
    return set(prompt.json_schema["properties"]) if prompt.json_schema else set()


def confirm_check(prompt, value):
    """The reply that confirms `value` in a claim check, and passes an answer check."""
    return {"readings": [{"value": value, "holds": True}]} if "readings" in get_schema_keys(prompt) else {}


class FunctionReader:
    """Replies with `respond(prompt, images)`, which returns text, a Reply, or a value to serialize as JSON."""

    def __init__(self, respond, *, style="agent", family="qwen2.5-vl"):
        self.respond = respond
        self.card = ReaderCard(model=ModelId(name="scripted", revision="1"), family=family, style=style)

    def reply(self, prompt, images):
        response = self.respond(prompt, [images[sha256] for sha256 in prompt.images])
        if isinstance(response, Reply):
            return response
        return Reply(
            text=response if isinstance(response, str) else json.dumps(response), input_tokens=100, output_tokens=10
        )


class LookupResponder:
    """A fake agentic reader for `auto`. It answers with the number in the line most similar to the question."""

    def __init__(self):
        self._values = {}

    def __call__(self, prompt, images=()):
        text, keys = get_prompt_text(prompt), get_schema_keys(prompt)
        if "readings" in keys:
            sentences = re.findall(r"^\d+\. (.*)", text.rpartition("against the page:")[2], re.MULTILINE)
            return {"readings": [{"value": self._fill_blank(sentence), "holds": True} for sentence in sentences]}
        if keys == {"answers"}:  # an extraction's shared read, whose questions are left to the policy
            fields = {"outcome": "derived", "text": "", "value": "", "answer": "", "entry": 1}
            return {"answers": [{"question": int(n), **fields} for n in re.findall(r"(?m)^Question (\d+):", text)]}
        if "needs_sweep" in keys:
            return {}
        if "thought" in keys:
            return {"thought": "Enough.", "action": "answer"}
        if "observation" in keys:
            return {"observation": "Nothing.", "relevant": False, "action": "consolidate"}
        if "useful" in keys:
            return {"useful": []}
        question = strip_format_instructions(re.findall(r"^(?:Q|Earlier q)uestion: (.*)", text, re.MULTILINE)[-1])
        if keys == {"question"}:
            return {"question": splice_follow_up(question, re.search(r"Follow-up: (.*)", text)[1]).text}
        if "slots" in keys:
            return {"slots": ["one", "two"]}
        if "notes" in keys:
            return {"notes": [], "summary": "Nothing.", "outcome": "failed", "action": "answer"}
        lines = [
            (len(set(extract_terms(line)) & set(extract_terms(question))), -int(entry), line, number[0])
            for entry, words in re.findall(r"Entry (\d+) [^\n]*\nIts exact words:\n(.*?)\n\n", text, re.DOTALL)
            for line in words.splitlines()
            if (number := re.search(r"\d[\d,]*\d|\d", line))
        ]
        overlap, entry, line, value = max(lines, default=(0, 0, "", ""))
        if overlap < 2:
            return {"claims": [], "outcome": "absent", "answer": ""}
        self._values[line] = value
        claim = {"text": line, "value": value, "entry": -entry, "quote": line}
        return {"claims": [claim], "outcome": "answer", "answer": value}

    def _fill_blank(self, sentence):
        return next(
            (value for line, value in list(self._values.items()) if sentence.replace("____", value) == line), ""
        )


class HashEmbedder:
    """One seeded random vector for each distinct term."""

    def __init__(self, name="hash", dimensions=32):
        self.card = EmbedderCard(model=ModelId(name=name, revision="1"), dimensions=dimensions, recipe={})
        self.pages_embedded = 0

    def embed_pages(self, pages):
        self.pages_embedded += len(pages)
        return [self.embed_query(page.text) for page in pages]

    def embed_query(self, query):
        seeds = [zlib.crc32(term.encode()) for term in sorted(set(extract_terms(query)))] or [0]
        return normalize_rows(
            np.stack([np.random.default_rng(seed).normal(size=self.card.dimensions) for seed in seeds])
        )


class TermModels:
    """A reranker that counts shared terms, and a text reader that picks the first number."""

    model = ModelId(name="terms", revision="1")

    def rerank(self, query, passages):
        return [float(len(set(extract_terms(query)) & set(extract_terms(passage)))) for passage in passages]

    def extract(self, question, passage):
        number = re.search(r"\d[\d,]*", passage)
        return (
            AnswerSpan(start=number.start(), end=number.end(), margin=5)
            if number
            else AnswerSpan(start=0, end=0, margin=-20)
        )


class FakeModels(ModelLoader):
    """With a reader URL in the settings, the real remote reader is kept."""

    def __init__(self, config, reader=None, embedder=None):
        super().__init__(config)
        if not config.settings.reader.url:
            self.reader.cached_value = reader or FunctionReader(LookupResponder())
        self.embedder.cached_value = embedder or HashEmbedder()
        self.text_reader.cached_value = self.reranker.cached_value = TermModels()

    def get_reranker_id(self):
        return TermModels.model
