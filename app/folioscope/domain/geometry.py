from collections.abc import Iterable
from typing import NamedTuple


class Size(NamedTuple):
    width: int
    height: int

    @property
    def pixels(self) -> int:
        return self.width * self.height


class Box(NamedTuple):
    """A rectangle in fractions of the page image, origin top left."""

    x0: float
    y0: float
    x1: float
    y1: float

    @property
    def width(self) -> float:
        return self.x1 - self.x0

    @property
    def height(self) -> float:
        return self.y1 - self.y0

    @property
    def area(self) -> float:
        return max(self.width, 0) * max(self.height, 0)

    @property
    def center(self) -> tuple[float, float]:
        return (self.x0 + self.x1) / 2, (self.y0 + self.y1) / 2

    def contains_center(self, other: "Box") -> bool:
        """Whether the center of `other` lies in this box."""
        x, y = other.center
        return self.x0 <= x <= self.x1 and self.y0 <= y <= self.y1

    def clip_to(self, other: "Box") -> "Box":
        return Box(max(self.x0, other.x0), max(self.y0, other.y0), min(self.x1, other.x1), min(self.y1, other.y1))

    def round_coordinates(self) -> "Box":
        """Five decimals are under a pixel on any page, and keep stored boxes short."""
        return Box(round(self.x0, 5), round(self.y0, 5), round(self.x1, 5), round(self.y1, 5))


WHOLE_PAGE = Box(0.0, 0.0, 1.0, 1.0)


def enclose_boxes(boxes: Iterable[Box]) -> Box:
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return Box(min(x0), min(y0), max(x1), max(y1))
