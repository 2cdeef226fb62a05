"""Groups the text outside tables and charts into headings, captions, paragraphs and list items."""

import itertools
import re
import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from folioscope.domain.elements import BlockKind, TextBlock
from folioscope.domain.geometry import Size
from folioscope.structure import lexicon
from folioscope.structure.phrases import TextRun, compute_overlap, merge_phrases
from folioscope.structure.raster import PageRaster

SECTION_NUMBER = re.compile(
    r"(?P<number>\d{1,2}(?:\.\d{1,2}){0,4}|[A-Z](?:\.\d{1,2})+|[IVX]{1,4}(?=\.)|[A-Z](?=\.))\.? (?=[A-Z])"
)
_PAGE_NUMBER = re.compile(r"(?:page )?[-\u2013 ]*(?:\d{1,4}|[ivx]{1,5})(?: ?(?:of|/) ?\d+)?[-\u2013 ]*", re.IGNORECASE)
_MAX_HEADING_WORD_COUNT = 20
_BOLD_RATIO = 1.2
_LARGE_RATIO = 1.18
MARGIN_FRACTION = 0.11


@dataclass
class Block:
    kind: BlockKind
    text: TextRun
    lines: list[TextRun]
    is_bold: bool = False

    def to_text_block(self, page: int, size: Size) -> TextBlock:
        return TextBlock.model_construct(  # validation would copy every word
            kind=self.kind,
            text=self.text.text,
            words=tuple({token.word_index: token.word for token in self.text.tokens}.values()),
            box=self.text.get_page_box(),
            page=page,
            level=1 if self.kind == "heading" else None,
            font_size=round(self.text.size / size.width, 5),
            is_bold=self.is_bold,
        )


class BlockBuilder:
    """`page_phrases` define the body style. `field_words` index the words of form fields, which are no headings."""

    def __init__(
        self, page_phrases: Sequence[TextRun], field_words: Collection[int], size: Size, raster: PageRaster
    ) -> None:
        prose = [phrase for phrase in page_phrases if phrase.is_prose]
        samples = prose if len(prose) >= 4 else page_phrases
        self._body_size = statistics.median_low(phrase.size for phrase in samples for _ in phrase.tokens[::4])
        self._body = [phrase for phrase in samples if abs(phrase.size - self._body_size) < 0.1 * self._body_size]
        self._field_words, self._size, self._raster = field_words, size, raster
        self._is_bold_cache: dict[TextRun, bool] = {}

    def build_blocks(self, phrases: Sequence[TextRun]) -> list[Block]:
        groups: list[list[TextRun]] = []
        lines = _join_lines(phrases)
        for index, line in enumerate(lines):
            following = lines[index + 1] if index + 1 < len(lines) else None
            if groups and self._continues_block(groups[-1], line, following):
                groups[-1].append(line)
            else:
                groups.append([line])
        blocks = [self._classify(group) for group in groups]
        for block in blocks:
            if block.kind == "heading" and self._is_figure_label(block.text, blocks):
                block.kind = "paragraph"
        return blocks

    def _is_figure_label(self, text: TextRun, blocks: Sequence[Block]) -> bool:
        """Large or bold text in a figure is rotated, has other labels beside it or is out of line with the body."""
        longest = max(text.tokens, key=lambda token: len(token.text))
        if len(longest.text) > 3 and longest.y1 - longest.y0 > longest.x1 - longest.x0:
            return True
        others = [block for block in blocks if block.text is not text]
        if any(
            not block.lines[0].is_prose
            and block.kind not in ("header", "footer")
            and compute_overlap(text.y0, text.y1, block.text.y0, block.text.y1) > 0.3 * text.size
            and compute_overlap(text.x0, text.x1, block.text.x0, block.text.x1) > -10 * self._body_size
            for block in others
        ):
            return text.size < 1.5 * self._body_size or len(others) > 25
        body = [block.text for block in others if block.lines[0].is_prose or block.kind == "caption"]
        if len(others) < 8 or not body or abs(text.center_x - self._size.width / 2) < text.size:
            return False
        return not any(
            -3 * text.size < text.x0 - other.x0 < 1.5 * text.size or abs(text.center_x - other.center_x) < text.size
            for other in body
        )

    @cached_property
    def _body_stroke_width(self) -> float:
        samples = sorted(self._body, key=lambda phrase: -len(phrase.text))[:7]
        return statistics.median_low(self._raster.measure_stroke_width([phrase]) for phrase in samples)

    def _is_bold(self, line: TextRun) -> bool:
        if line not in self._is_bold_cache:
            self._is_bold_cache[line] = (
                self._raster.measure_stroke_width([line]) > _BOLD_RATIO * self._body_stroke_width
            )
        return self._is_bold_cache[line]

    def _continues_block(self, group: Sequence[TextRun], line: TextRun, following: TextRun | None) -> bool:
        above = group[-1]
        pitch = line.center_y - above.center_y
        max_pitch = 1.25 * (above.center_y - group[-2].center_y) if len(group) > 1 else 2.0 * above.size
        if not 0.5 * above.size < pitch < max_pitch or compute_overlap(above.x0, above.x1, line.x0, line.x1) <= 0:
            return False
        is_wrapped = line.text[0].islower() or lexicon.is_wrapped(above.text, line.text)
        if abs(line.size - above.size) > (0.3 if is_wrapped else 0.12) * above.size:
            return False
        if lexicon.BULLET.match(line.text) or line.tokens[0].word_index in self._field_words:
            return False
        if above.text[-1] in ".:;" and (_is_list_item(line) or lexicon.CAPTION.match(line.text)):
            return False
        if _is_list_item(group[0]) and _is_list_item(line) and abs(line.x0 - group[0].x0) < line.size:
            return False
        if is_wrapped:
            return True
        if pitch > 1.5 * above.size and len(group) == 1 and not above.is_prose and len(above.tokens) < 10:
            return False
        if above.text.isupper() != line.text.isupper() and len(above.text) > 8 and len(line.text) > 8:
            return False
        right = max(
            phrase.x1
            for phrase in (
                *group[-3:],
                line,
                *([following] if following and following.is_prose and abs(following.x0 - line.x0) < line.size else []),
            )
        )
        is_short = above.x1 + (line.tokens[0].x1 - line.tokens[0].x0) + above.size < right
        is_centered = abs(above.center_x - line.center_x) < 0.5 * line.size
        if (is_short and not is_centered) or (not above.is_prose and line.text[0] in "($"):
            return False
        if above.text[-1] in ".?!" and (
            (pitch > 1.6 * above.size and len(group) == 1) or (line.x0 > above.x0 + 0.7 * line.size and len(group) > 1)
        ):
            return False
        return len(group) > 2 or not _has_heading_form(above) or self._is_bold(above) == self._is_bold(line)

    def _classify(self, lines: list[TextRun]) -> Block:
        text = merge_phrases(lines)
        y = text.center_y / self._size.height
        if (
            _PAGE_NUMBER.fullmatch(text.text)
            and not MARGIN_FRACTION < y < 1 - MARGIN_FRACTION
            and not lexicon.is_year(text.text)
        ):
            return Block("header" if y < 0.5 else "footer", text, lines)
        if lexicon.CAPTION.match(text.text):
            return Block("caption", text, lines)
        if len(lines) <= 3 and _has_heading_form(text) and text.tokens[-1].word_index not in self._field_words:
            ratio = text.size / self._body_size
            is_bold = 0.85 < ratio <= _LARGE_RATIO and self._is_bold(lines[0]) and self._is_bold(lines[-1])
            is_numbered = ratio > 0.9 and re.match(r"\d+(?:\.\d+)+\.? [A-Z]", text.text) and len(text.tokens) <= 8
            is_uppercase = ratio > 0.95 and text.text.isupper() and len(text.text) > 8
            if is_bold or is_numbered or is_uppercase or ratio > _LARGE_RATIO:
                return Block("heading", text, lines, is_bold)
        return Block("list_item" if _is_list_item(lines[0]) else "paragraph", text, lines)


def build_line_blocks(phrases: Sequence[TextRun]) -> list[Block]:
    """Return one paragraph for each line number, in linear time."""
    groups = itertools.groupby(phrases, key=lambda phrase: phrase.tokens[0].word.line)
    lines = [merge_phrases(list(group)) for _, group in groups]
    return [Block("paragraph", line, [line]) for line in lines]


def _join_lines(phrases: Sequence[TextRun]) -> list[TextRun]:
    lines: list[list[TextRun]] = []
    for phrase in phrases:
        if lines:
            left = lines[-1][-1]
            is_level = compute_overlap(left.y0, left.y1, phrase.y0, phrase.y1) > 0.4 * min(left.size, phrase.size)
            max_gap = 5 if len(left.text) <= 8 or left.text.endswith(":") else 2
            if is_level and -left.size < phrase.x0 - left.x1 < max_gap * phrase.size:
                lines[-1].append(phrase)
                continue
        lines.append([phrase])
    merged = [merge_phrases(line) for line in lines]
    for line, parts in zip(merged, lines, strict=True):
        line.size = max(parts, key=lambda part: len(part.text)).size
    return merged


def _is_list_item(line: TextRun) -> bool:
    if lexicon.BULLET.match(line.text):
        return True
    return len(line.tokens) > 1 and lexicon.LIST_MARKER.fullmatch(line.tokens[0].text) is not None


def _has_heading_form(phrase: TextRun) -> bool:
    text = phrase.text
    if len(phrase.tokens) > _MAX_HEADING_WORD_COUNT or text[-1] in ",;" or text[0] == "(" or lexicon.BULLET.match(text):
        return False
    if text.endswith(".") and not (text.isupper() or text.startswith("Item ")):
        return False
    return not text.split(" ", 1)[0].islower() and 2 * sum(map(str.isalpha, text)) > max(len(text), 4)
