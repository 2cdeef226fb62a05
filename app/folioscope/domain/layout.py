"""A page's words as one string and an integer array, so that a search need not build a Word for each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import numpy.typing as npt

from folioscope.domain.geometry import Box, Size
from folioscope.domain.pages import PageContent, Word, join_words_with_spans

COLUMN_COUNT = 7
_COORDINATE_SCALE = 100_000  # units per page side; one unit is under a pixel on any page


@dataclass(frozen=True, eq=False)
class PageLayout:
    size: Size
    label: str | None
    quarter_turns: int
    text: str
    table: npt.NDArray[np.int32]
    """For each word its start and end in the text, its line, and its box in hundred-thousandths."""
    skew: float = 0.0

    @staticmethod
    def from_content(content: PageContent) -> "PageLayout":
        text, spans = join_words_with_spans(content.words)
        table = np.zeros((len(spans), COLUMN_COUNT), np.int32)
        if spans:
            table[:, :2], table[:, 2] = spans, [word.line for word in content.words]
            table[:, 3:] = np.rint(np.array([word.box for word in content.words]) * _COORDINATE_SCALE)
        return PageLayout(content.size, content.label, content.quarter_turns, text, table, content.skew)

    @cached_property
    def boxes(self) -> npt.NDArray[np.float64]:
        return self.table[:, 3:] / _COORDINATE_SCALE

    @cached_property
    def heights(self) -> npt.NDArray[np.float64]:
        return self.boxes[:, 3] - self.boxes[:, 1]

    @cached_property
    def line_starts(self) -> list[int]:
        """The index of each line's first word, followed by the word count."""
        changes = np.flatnonzero(self.table[1:, 2] != self.table[:-1, 2]) + 1
        return [0, *changes.tolist(), len(self.table)] if len(self.table) else [0]

    @cached_property
    def lines(self) -> list[str]:
        starts = np.array(self.line_starts)
        spans = zip(self.table[starts[:-1], 0].tolist(), self.table[starts[1:] - 1, 1].tolist(), strict=True)
        return [self.text[start:end] for start, end in spans]

    @cached_property
    def line_boxes(self) -> npt.NDArray[np.float64]:
        starts = self.line_starts[:-1]
        return np.hstack(
            [np.minimum.reduceat(self.boxes[:, :2], starts), np.maximum.reduceat(self.boxes[:, 2:], starts)]
        )

    def get_passage(self, first_line: int, end_line: int) -> str:
        return self.text[self.table[self.line_starts[first_line], 0] : self.table[self.line_starts[end_line] - 1, 1]]

    def mask_words_inside(self, box: Box) -> npt.NDArray[np.bool_]:
        """Return a mask of the words whose center is inside `box`."""
        x0, y0, x1, y1 = self.boxes.T
        x, y = (x0 + x1) / 2, (y0 + y1) / 2
        return np.asarray((x >= box.x0) & (x <= box.x1) & (y >= box.y0) & (y <= box.y1))

    def get_content(self) -> PageContent:
        fields = {"size": self.size, "label": self.label, "quarter_turns": self.quarter_turns, "skew": self.skew}
        return PageContent.model_validate(fields | {"words": self.get_words()})

    def get_words(self, box: Box | None = None) -> tuple[Word, ...]:
        selection = slice(None) if box is None else self.mask_words_inside(box)
        rows = zip(self.table[selection, :3].tolist(), self.boxes[selection].tolist(), strict=True)
        return tuple(Word(self.text[start:end], Box(*corners), line) for (start, end, line), corners in rows)
