"""The intermediate form of a table, shared by the ruled and the aligned detector."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from folioscope.domain.geometry import Box, enclose_boxes
from folioscope.structure import lexicon
from folioscope.structure.phrases import TextRun

Cells = list[TextRun | None]


@dataclass
class Grid:
    """A merged cell is the same `TextRun` object in each position that it covers."""

    headers: list[list[TextRun]]
    """The header path of each column, outermost first."""
    rows: list[Cells]
    titles: list[TextRun] = field(default_factory=list)
    """Rows above the headers that span the whole table."""
    ambiguous_columns: set[int] = field(default_factory=set)

    def iter_phrases(self) -> Iterator[TextRun]:
        yield from self.titles
        for path in self.headers:
            yield from path
        for row in self.rows:
            yield from filter(None, row)

    def get_bounds(self) -> Box:
        return enclose_boxes(phrase.bounds for phrase in self.iter_phrases())

    def get_column(self, index: int) -> list[TextRun]:
        return [cell for row in self.rows if (cell := row[index]) and (index == 0 or cell is not row[0])]


def is_numeric_column(cells: Sequence[TextRun]) -> bool:
    return bool(cells) and sum(cell.is_value for cell in cells) >= 0.7 * len(cells)


def is_data_row(phrases: Sequence[TextRun]) -> bool:
    """Whether a phrase after the first is a value. Values that are all years are column headers."""
    values = [phrase for phrase in phrases[1:] if phrase.is_value and not is_note_reference(phrase, phrases[0])]
    if values and all(lexicon.is_year(value.text) for value in values):
        years = [int(value.text[:4]) for value in values]
        return max(years) - min(years) > 12 * len(years)
    return bool(values)


def is_note_reference(value: TextRun, first: TextRun) -> bool:
    return (
        value.text == "*"
        or "000" in value.text[:5].strip("($\u20ac\u00a3'")[:3]
        or (value.text[0] == "(" and len(value.text) == 3 and value.size < 0.75 * first.size)
    )
