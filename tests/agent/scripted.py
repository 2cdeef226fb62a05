"""A corpus of real PDF pages with a fixed ranking, and a reader with scripted replies."""

import functools

from folioscope.agent.binding import BindingDocument
from folioscope.agent.loop import run_episode
from folioscope.agent.options import RunOptions
from folioscope.domain.corpus import Binding, DocumentSummary, PageRegion, PageSelection, ScopeSummary
from folioscope.domain.geometry import WHOLE_PAGE, Size
from folioscope.domain.layout import PageLayout
from folioscope.domain.pages import PageContent, PageRef, join_words
from folioscope.imaging.images import build_thumbnail_grid, encode_image
from folioscope.ingest.pdf.backend import PdfBackend
from folioscope.retrieval.hits import MatchedPage
from folioscope.services.search.binder import bind_documents
from folioscope.structure import build_document_structure, extract_page_structure
from tests.fakes import FunctionReader, TermModels, get_prompt_text, get_schema_keys
from tests.files import make_pdf

ANSWER_CHECK_KEYS = {"problem", "open_parts", "needs_sweep", "verdict"}
PAGE_SIZE = Size(1200, 1600)


class ScriptedCorpus:
    def __init__(self, directory, content, rankings=None):
        (directory / "pages.pdf").write_bytes(content if isinstance(content, bytes) else make_pdf(*content))
        self.source, self.rankings = PdfBackend(directory / "pages.pdf"), rankings or {}

    def search(self, query, k):
        order = self.rankings.get(query, range(1, self.source.page_count + 1))
        return [self._make_hit(page, query, -rank) for rank, page in enumerate(order)][:k]

    @functools.cached_property
    def document(self):
        numbers = range(1, self.source.page_count + 1)
        contents = {n: PageContent(size=PAGE_SIZE, words=tuple(self.source.read_text_layer(n))) for n in numbers}
        structure = build_document_structure(extract_page_structure(content, n) for n, content in contents.items())
        return BindingDocument("doc", "pages.pdf", structure)

    def describe_scope(self, hits):
        fields = {"page_count": self.source.page_count, "metadata": {}, "outline": self.document.structure.outline}
        return ScopeSummary(
            documents=(DocumentSummary(version_id="ver", name="pages.pdf", **fields),), is_complete=True
        )

    def select_pages(self, page_filter, limit):
        numbers = [n for n in range(1, self.source.page_count + 1) if n in (page_filter.numbers or [n])]
        hits = [self._make_hit(number, "", 0) for number in numbers]
        pages = [PageRegion.from_hit(hit) for hit in hits if page_filter.phrase.lower() in hit.text.lower()]
        return PageSelection(pages=tuple(pages[:limit]), total=len(pages), page_count=len(numbers))

    def render_thumbnails(self, version_id, page_numbers, size):
        images = {n: encode_image(self.source.render(n, WHOLE_PAGE, Size(120, 160))).data for n in page_numbers}
        return encode_image(build_thumbnail_grid(images, size))

    def bind_question(self, question, hits, value):
        result = bind_documents(question, value, [self.document], hits)
        pages = (PageRegion.from_hit(self._make_hit(item.page, question, 0)) for item in result.evidence)
        return Binding(result=result, pages=tuple(pages))

    def render_region(self, source, box, size):
        words = tuple(word for word in self.source.read_text_layer(source.page) if box.contains_center(word.box))
        return encode_image(self.source.render(source.page, box, size)), words

    def _make_hit(self, page, query, score):
        words = tuple(self.source.read_text_layer(page))
        source = PageRef(document_id="doc", document_name="pages.pdf", version_id="ver", page=page)
        hit = MatchedPage(source, PageLayout.from_content(PageContent(size=PAGE_SIZE, words=words)), query).build_hit(
            score
        )
        return hit.model_copy(update={"text": join_words(words), "line_height": 0.02})


class ScriptedResponder:
    """Returns its replies in order, and records the text, images and schema of each prompt.

    An answer check passes unless the next reply is scripted for it.
    """

    def __init__(self, *replies):
        self.replies, self.texts, self.images, self.schemas = list(replies), [], [], []

    def __call__(self, prompt, images):
        is_scripted = self.replies and isinstance(self.replies[0], dict) and ANSWER_CHECK_KEYS & self.replies[0].keys()
        if get_schema_keys(prompt) == ANSWER_CHECK_KEYS and not is_scripted:
            return {}
        self.texts.append(get_prompt_text(prompt))
        self.images.append(images)
        self.schemas.append(prompt.json_schema)
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return reply


def run_policy(policy, question, corpus, respond, *, style="agent", family="qwen2.5-vl", text_reader=None, **options):
    episode_arguments = {name: options.pop(name) for name in ("interrupt", "schema", "follows") if name in options}
    trajectory = run_episode(
        question,
        policy,
        reader=FunctionReader(respond, style=style, family=family),
        text_reader=text_reader or TermModels(),
        corpus=corpus,
        options=RunOptions(**{"parallel_calls": 1} | options),
        **episode_arguments,
    )
    assert not getattr(respond, "replies", None), "the script has replies left"
    return trajectory


def list_decisions(trajectory, topic):
    return [event for event in trajectory.events if event.kind == "note" and event.topic == topic]


def make_claim(text, value, *entries):
    return {"text": text, "value": value, "entries": list(entries)}


def make_confirmation(*values, holds=True):
    return {"readings": [{"value": value, "holds": holds} for value in values]}


def make_quoted_claim(text, value, entry, quote=None):
    return {"text": text, "value": value, "entry": entry, "quote": text if quote is None else quote}


def make_reading(answer, *claims, **fields):
    """The reply of `auto`'s reader. Without `answer` its outcome is "absent", unless `fields` give another."""
    return {"claims": list(claims), "outcome": "answer" if answer else "absent", "answer": answer} | fields


def make_request(action, **fields):
    return make_reading("", outcome="more", requests=[{"action": action} | fields])
