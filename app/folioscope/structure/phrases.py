"""Groups words into phrases (runs without a wide gap) and phrases into rows. Coordinates are deskewed pixels."""

import bisect
import itertools
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from folioscope.domain.elements import Label
from folioscope.domain.geometry import WHOLE_PAGE, Box, Size, enclose_boxes
from folioscope.domain.pages import Word
from folioscope.domain.scripts import is_unspaced
from folioscope.structure import lexicon

_CURRENCY = re.compile(rf"{lexicon.CURRENCY_SYMBOL} ?\(?|\(")
_CLOSER = re.compile(r"\)? ?%\)?|\)")
_LEADER = re.compile(r"[._\u2026\u00b7]{3,}|\u2026+|\.\.$")
_FOOTNOTE_MARK = re.compile(r"(?!.*\w{3})(?:\(?(?:\d{1,2}|[a-z])\)?,?){1,3}|[*\u2020\u2021]+")
_TRAILING_MARK = re.compile(
    r"(?:(?<=[^\W\d]|[):,.])|(?<=\d{4}))(?: ?\(\d\),?)+$|(?<=[\w)%])[*\u2020\u2021]+$"
    r"|(?:(?<=[^\W\d]{3})|(?<=[^\W\d][):,.]))[⁰¹²³⁴-⁹][⁰¹²³⁴-⁹,]*$"
)
_DIGIT_GROUP = re.compile(r"\d{3}(?:[.,]\d\d?)?\)?|\d{4,}")


class WordBox(NamedTuple):
    text: str
    x0: float
    y0: float
    x1: float
    y1: float
    word: Word
    word_index: int


@dataclass(slots=True, eq=False)
class TextRun:
    text: str
    tokens: list[WordBox]
    x0: float
    y0: float
    x1: float
    y1: float
    size: float
    """The height of one line."""
    is_prose: bool = False
    is_number: bool = field(init=False)
    is_value: bool = field(init=False)
    """A number, or a placeholder for one."""

    def __post_init__(self) -> None:
        self.is_number = lexicon.is_number(self.text)
        self.is_value = self.is_number or lexicon.is_placeholder(self.text)

    @property
    def center_x(self) -> float:
        return (self.x0 + self.x1) / 2

    @property
    def center_y(self) -> float:
        return (self.y0 + self.y1) / 2

    @property
    def bounds(self) -> Box:
        return Box(self.x0, self.y0, self.x1, self.y1)

    def get_page_box(self) -> Box:
        """Return the box in fractions of the stored page image."""
        return self.tokens[0].word.box if len(self.tokens) == 1 else enclose_boxes([t.word.box for t in self.tokens])

    def get_clean_text(self) -> str:
        return _TRAILING_MARK.sub("", self.text)

    def to_label(self, page: int) -> Label:
        text = self.get_clean_text()
        return Label(text=text.rstrip(": ") or text, box=self.get_page_box(), page=page)


Row = list[TextRun]


def compute_overlap(start: float, end: float, other_start: float, other_end: float) -> float:
    """Return the length that two intervals share. A negative result is the gap between them."""
    return min(end, other_end) - max(start, other_start)


def convert_to_page_box(bounds: Box, size: Size) -> Box:
    x0, y0, x1, y1 = bounds
    return (
        Box(x0 / size.width, y0 / size.height, x1 / size.width, y1 / size.height)
        .clip_to(WHOLE_PAGE)
        .round_coordinates()
    )


def measure_misalignment(upper: TextRun, lower: TextRun) -> float:
    """Return the smallest offset between the left edges, the centers or the right edges, in line heights."""
    return min(abs(upper.x0 - lower.x0), abs(upper.center_x - lower.center_x), abs(upper.x1 - lower.x1)) / upper.size


def create_phrase(tokens: Sequence[WordBox]) -> TextRun:
    """Create a phrase from tokens of one line. Superscript footnote marks are left out of its text."""
    first = tokens[0]
    if len(tokens) == 1:
        return TextRun(first.text, [first], first.x0, first.y0, first.x1, first.y1, first.y1 - first.y0)
    tops, bottoms = sorted(token.y0 for token in tokens), sorted(token.y1 for token in tokens)
    y0, y1 = tops[len(tokens) // 2], bottoms[len(tokens) // 2]
    text, x1 = first.text, first.x1
    for previous, token in itertools.pairwise(tokens):
        # After a space, a bold number has a box of its own, which is shorter by the depth of the line's descenders.
        min_rise = 0.28 if token.x0 - previous.x1 > 0.2 * (y1 - y0) else 0.2
        is_raised = token.y1 < y1 - min_rise * (y1 - y0) and token.y1 - token.y0 < 0.92 * (y1 - y0)
        if is_raised and _FOOTNOTE_MARK.fullmatch(token.text) and not _is_ordinal(previous.text, token.text):
            continue
        text += token.text if _is_unspaced_pair(previous.text, token.text) else f" {token.text}"
        x1 = max(x1, token.x1)
    return TextRun(text, list(tokens), min(first.x0, tokens[-1].x0), y0, x1, y1, y1 - y0)


def merge_phrases(phrases: Sequence[TextRun]) -> TextRun:
    """Merge the parts of a wrapped or interrupted text, given in reading order."""
    if len(phrases) == 1:
        return phrases[0]
    text = phrases[0].text
    for phrase in phrases[1:]:
        text = lexicon.join_lines(text, phrase.text)
    tokens = [token for phrase in phrases for token in phrase.tokens]
    return TextRun(text, tokens, *enclose_boxes(phrase.bounds for phrase in phrases), phrases[0].size)


def build_phrases(tokens: Iterable[WordBox]) -> list[TextRun]:
    """Return phrases in the order of `tokens`, without dot leaders."""
    phrases: list[TextRun] = []
    for line in _split_lines(_remove_leaders(tokens)):
        if len(line) == 1 or _is_justified(line):
            phrases.append(create_phrase(line))
            continue
        starts = [index for index in range(1, len(line)) if _is_boundary(line, index)]
        phrases += [create_phrase(line[start:end]) for start, end in itertools.pairwise([0, *starts, len(line)])]
    return _remove_superscripts(phrases)


def group_rows(phrases: Iterable[TextRun]) -> list[Row]:
    """Return rows from top to bottom, each from left to right."""
    rows: list[Row] = []
    center = size = 0.0
    for phrase in sorted(phrases, key=lambda phrase: phrase.y0 + phrase.y1):
        if rows and phrase.center_y - center < 0.4 * min(size, phrase.size) + 0.1 * abs(size - phrase.size):
            rows[-1].append(phrase)
            center += (phrase.center_y - center) / len(rows[-1])
        else:
            rows.append([phrase])
            center, size = phrase.center_y, phrase.size
    return [_attach_symbols(sorted(row, key=lambda phrase: phrase.x0)) for row in rows]


def get_median_size(phrases: Iterable[TextRun]) -> float:
    return statistics.median(phrase.size for phrase in phrases)


def _attach_symbols(row: Row) -> Row:
    """Attach detached `$`, `%` and `)` to their number. The extent stays that of the number, which defines columns."""
    attached: Row = []
    for phrase in row:
        previous = attached[-1] if attached else None
        if previous and phrase.is_value and _CURRENCY.fullmatch(previous.text):
            attached[-1] = TextRun(
                previous.text + phrase.text, previous.tokens + phrase.tokens, *phrase.bounds, phrase.size
            )
        elif previous and _is_detached_suffix(previous, phrase):
            attached[-1] = TextRun(
                previous.text + phrase.text, previous.tokens + phrase.tokens, *previous.bounds, previous.size
            )
        elif (
            previous
            and not previous.is_value
            and not phrase.is_value
            and 0 < phrase.x0 - previous.x1 < 0.3 * phrase.size
        ):
            attached[-1] = merge_phrases([previous, phrase])
        else:
            attached.append(phrase)
    has_values = any(phrase.is_value for phrase in attached)
    return [phrase for phrase in attached if not (has_values and phrase.text == "$")]


def _is_detached_suffix(number: TextRun, phrase: TextRun) -> bool:
    if not _CLOSER.fullmatch(phrase.text) or not number.is_value or lexicon.is_year(number.text):
        return False
    return phrase.x0 - number.x1 < 2.5 * number.size and "%" not in number.text


def _remove_leaders(tokens: Iterable[WordBox]) -> Iterable[WordBox]:
    for token in tokens:
        text = token.text
        if text.isalnum():
            yield token
        elif not (leader := _LEADER.search(text)):
            if text != ".":
                yield token
        else:
            # Leader dots are narrower than other characters, whose width is estimated from the line height.
            character_width = min(0.46 * (token.y1 - token.y0), 2 * (token.x1 - token.x0) / len(text))
            if before := text[: leader.start()]:
                yield token._replace(text=before, x1=min(token.x1, token.x0 + character_width * len(before)))
            if after := text[leader.end() :].strip("._\u2026"):
                yield token._replace(text=after, x0=max(token.x0, token.x1 - character_width * len(after)))


def _split_lines(tokens: Iterable[WordBox]) -> list[list[WordBox]]:
    """Split by geometry as well as line number: a converted table has all lines of a row under one number."""
    lines: list[list[WordBox]] = []
    for token in tokens:
        if lines and _is_on_same_line(lines[-1][-1], token):
            lines[-1].append(token)
        else:
            lines.append([token])
    return lines


def _is_on_same_line(previous: WordBox, token: WordBox) -> bool:
    is_same_number = previous.word.line == token.word.line
    if is_same_number and previous.y1 == token.y1:
        return True
    height = min(previous.y1 - previous.y0, token.y1 - token.y0)
    is_level = compute_overlap(previous.y0, previous.y1, token.y0, token.y1) > 0.4 * height
    return is_level and (
        is_same_number or compute_overlap(previous.x0, previous.x1, token.x0, token.x1) > -0.4 * height
    )


def _is_justified(line: Sequence[WordBox]) -> bool:
    if len(line) < 3 or 2 * len([token for token in line if token.text[0].islower()]) < len(line):
        return False
    gaps = [right.x0 - left.x1 for left, right in itertools.pairwise(line)]
    return max(gaps) < min(1.8 * (line[0].y1 - line[0].y0), 1.25 * min(gaps))


def _is_boundary(line: Sequence[WordBox], index: int) -> bool:
    left, right = line[index - 1], line[index]
    if _is_ordinal(left.text, right.text) and right.x0 - left.x1 < 0.3 * (left.y1 - left.y0):
        return False
    if 0 <= right.x0 - left.x1 < 0.5 * (left.y1 - left.y0) and right.text[0].isalpha() and left.text[-1].isalpha():
        return False
    height = max(left.y1 - left.y0, right.y1 - right.y0)
    gap = max(right.x0 - left.x1, left.x0 - right.x1) / height
    if gap > 0.9 or (gap > 0.25 and right.y1 > left.y1 + 0.2 * height and lexicon.is_number(left.text) and index > 1):
        return True
    if right.text[0].isalpha() and gap < 0.55:
        return left.word.line != right.word.line and lexicon.is_number(left.text)
    if right.text == "$" and index + 1 < len(line) and line[index + 1].x0 - right.x1 > height:
        following_text = line[index + 1].text
        if lexicon.is_number(following_text) and not lexicon.is_year(following_text):
            return True  # at the left edge of the next cell
    if _CLOSER.fullmatch(right.text) or _CURRENCY.fullmatch(left.text):
        return False
    if lexicon.is_number(left.text) or left.text in ("%", "\u2014"):
        if _CURRENCY.fullmatch(right.text):
            following = line[index + 1] if index + 1 < len(line) else None
            return "$" in right.text or gap > 0.55 or bool(following and following.x0 - right.x1 < gap * height)
        if lexicon.is_number(right.text):
            if right.text[0] == "(" or right.y1 < left.y1 - 0.2 * height:  # a deviation or a footnote mark
                return gap > 0.42 or (left.text[-1] == ")" and len(right.text) > 3)
            is_digit_group = left.text.lstrip("(+-\u2212").isdecimal() and _DIGIT_GROUP.fullmatch(right.text)
            return gap > 0.31 or not is_digit_group or left.word.line != right.word.line
    character_width = (left.x1 - left.x0 + right.x1 - right.x0) / (len(left.text) + len(right.text))
    return gap > max(0.55, 1.35 * character_width / height)


def _is_ordinal(left: str, right: str) -> bool:
    """A superscript suffix is a word of its own."""
    return right in ("st", "nd", "rd", "th") and left.isdecimal()


def _is_unspaced_pair(left: str, right: str) -> bool:
    if _is_ordinal(left, right):
        return True
    if right[0].isalpha() and right.isascii() and left.isascii():
        return False
    if _CLOSER.fullmatch(right):
        return not left[-1].isalpha()
    return is_unspaced(left[-1]) or is_unspaced(right[0]) or _CURRENCY.fullmatch(left) is not None


def _remove_superscripts(phrases: list[TextRun]) -> list[TextRun]:
    """Remove the footnote marks that the file draws apart from the text that they follow."""
    candidates = [
        phrase for phrase in phrases if len(phrase.text) < 12 and _FOOTNOTE_MARK.fullmatch(phrase.text.replace(" ", ""))
    ]
    if not candidates:
        return phrases
    by_right_edge = sorted(phrases, key=lambda phrase: phrase.x1)
    edges = [phrase.x1 for phrase in by_right_edge]
    marks = {
        mark
        for mark in candidates
        for base in by_right_edge[bisect.bisect(edges, mark.x0 - mark.size) : bisect.bisect(edges, mark.x0 + 3)]
        if base.y0 - 0.2 * base.size < mark.center_y < base.center_y - 0.08 * base.size and mark.size < 0.85 * base.size
    }
    return [phrase for phrase in phrases if phrase not in marks]
