"""A rendered region's words as text for a prompt."""

from collections.abc import Sequence

from folioscope.domain.corpus import RenderedRegion
from folioscope.domain.geometry import Box
from folioscope.domain.pages import PageContent
from folioscope.structure import extract_page_structure
from folioscope.structure.formatting import OMISSION_MARK, format_page_excerpt

PAGE_CHARS = 7000
"""The most text of one page in a prompt. Few pages have more."""
_MAX_WORDS = 4000


def format_region_text(view: RenderedRegion, max_chars: int, focus: Sequence[Box] = ()) -> str:
    """Tables come with their headers. It depends on the recorded words alone, so a replay gives the same prompt."""
    if not view.words or max_chars <= 0:
        return ""
    content = PageContent(size=view.spot.page_size, words=view.words[:_MAX_WORDS])
    text = format_page_excerpt(extract_page_structure(content, view.spot.source.page), focus, max_chars)
    return f"{text}\n{OMISSION_MARK}" if len(view.words) > _MAX_WORDS else text
