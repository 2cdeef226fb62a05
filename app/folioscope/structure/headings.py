"""Identifies running headers and footers across pages, and gives each heading its level."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from folioscope.domain.elements import Chart, Label, PageStructure, Table, TextBlock
from folioscope.structure.blocks import MARGIN_FRACTION, SECTION_NUMBER
from folioscope.text.tokens import split_tokens

_Titled = TypeVar("_Titled", Table, Chart)
_MAX_LEVEL = 6
_SIZE_TOLERANCE = 0.06
_DIVISION = re.compile(r"(?P<major>part|chapter|appendix|annex)\b|(?:item|section|article|note) \d", re.IGNORECASE)


class Bookmark(NamedTuple):
    """An entry of the outline that the file itself states."""

    title: str
    level: int
    page: int


def mark_running_text(pages: Sequence[PageStructure]) -> list[PageStructure]:
    """Mark the blocks in the top and bottom margins that recur, apart from their page number, on nearby pages."""
    occurrences: dict[tuple[str, bool], set[int]] = defaultdict(set)
    for page in pages:
        for block in page.blocks:
            if key := _get_margin_key(block):
                occurrences[key].add(page.page)

    def mark_block(block: TextBlock) -> TextBlock:
        key = _get_margin_key(block)
        numbers = occurrences[key] if key else set()
        is_recurring = len(numbers) >= min(3, max(len(pages), 2)) and not numbers.isdisjoint(
            block.page + step for step in (-2, -1, 1, 2)
        )
        if not key or not is_recurring or (block.kind == "heading" and block.page == min(numbers)):
            return block
        return block.model_copy(update={"kind": "header" if key[1] else "footer", "level": None})

    return [
        _remove_running_titles(page.model_copy(update={"blocks": tuple(map(mark_block, page.blocks))}))
        for page in pages
    ]


def _remove_running_titles(page: PageStructure) -> PageStructure:
    """On one page alone, a running header looks like the title of the table or chart below it."""
    boxes = {block.box for block in page.blocks if block.kind == "header"}

    def remove_title(element: _Titled) -> _Titled:
        if element.title is None or element.title.box not in boxes:
            return element
        # It can still name the subject, such as the company or the statement.
        title: Label | None = next((c for c in element.context if c.text[0] != "(" and c.text[-1] != "."), None)
        update = {"title": title, "context": (element.title, *(label for label in element.context if label != title))}
        facts = tuple(fact.model_copy(update=update) for fact in element.facts)
        return element.model_copy(update={**update, "facts": facts})

    return page.model_copy(
        update={"tables": tuple(map(remove_title, page.tables)), "charts": tuple(map(remove_title, page.charts))}
    )


def assign_levels(pages: Sequence[PageStructure], bookmarks: Sequence[Bookmark]) -> list[PageStructure]:
    """Levels come from `bookmarks`, then from section numbers, then from the style of the enclosing headings."""
    stated = {(bookmark.page, _normalize_title(bookmark.title)): bookmark.level for bookmark in bookmarks}
    stack: list[tuple[TextBlock, int]] = []
    leveled = []
    for page in pages:
        blocks = []
        for block in page.blocks:
            level = stated.get((page.page, _normalize_title(block.text))) if stated and len(block.words) <= 30 else None
            if block.kind == "heading" or (level and block.kind in ("paragraph", "list_item")):
                level = level or _find_sibling_level(block, stack)
                while stack and (stack[-1][1] >= level if level else not _is_subordinate(block, stack[-1][0])):
                    stack.pop()
                level = level or min(stack[-1][1] + 1 if stack else 1, _MAX_LEVEL)
                stack.append((block, level))
                block = block.model_copy(update={"kind": "heading", "level": level})
            blocks.append(block)
        leveled.append(page.model_copy(update={"blocks": tuple(blocks)}))
    return leveled


def _get_margin_key(block: TextBlock) -> tuple[str, bool] | None:
    is_top = block.box.y1 < MARGIN_FRACTION
    if block.kind == "caption" or not (is_top or block.box.y0 > 1 - MARGIN_FRACTION):
        return None
    # The numbers in a heading distinguish it from the next one, as in "Sales in 2021".
    return block.text if block.kind == "heading" and is_top else re.sub(r"\b\d{1,3}\b", "", block.text).strip(), is_top


def _normalize_title(title: str) -> str:
    number = SECTION_NUMBER.match(title)
    return "".join(split_tokens(title[number.end() :] if number else title))


def _get_number_depth(block: TextBlock) -> int | None:
    if division := _DIVISION.match(block.text):
        return 0 if division["major"] else 1
    number = SECTION_NUMBER.match(block.text)
    if not number:
        return None
    return 2 if re.fullmatch("[A-HJ-UW-Z]", number["number"]) else number["number"].count(".") + 1


def _find_sibling_level(block: TextBlock, stack: Sequence[tuple[TextBlock, int]]) -> int | None:
    """Return the level of the open section that is numbered and sized like `block`."""
    depth = _get_number_depth(block)
    siblings = (
        level
        for other, level in reversed(stack)
        if _get_number_depth(other) == depth
        and abs(block.font_size - other.font_size) < _SIZE_TOLERANCE * block.font_size
    )
    return None if depth is None else next(siblings, None)


def _is_subordinate(block: TextBlock, parent: TextBlock) -> bool:
    depth, parent_depth = _get_number_depth(block), _get_number_depth(parent)
    if depth is not None and parent_depth is not None:
        return depth > parent_depth
    if abs(block.font_size - parent.font_size) > _SIZE_TOLERANCE * parent.font_size:
        return block.font_size < parent.font_size
    if depth is not None:
        return False
    if parent_depth is not None:
        return True
    return (parent.is_bold, parent.text.isupper()) > (block.is_bold, block.text.isupper())
