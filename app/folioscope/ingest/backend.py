from typing import Protocol

from PIL import Image

from folioscope.domain.geometry import Box, Size
from folioscope.domain.pages import Word


class DocumentBackend(Protocol):
    """An open document. Page numbers start at 1, and all coordinates refer to the page as a viewer displays it."""

    @property
    def page_count(self) -> int: ...

    def get_natural_size(self, page: int) -> Size:
        """The size in pixels at which the page's body text is legible."""

    def render(self, page: int, box: Box, size: Size) -> Image.Image:
        """The region `box` of the page as an RGB image of exactly `size`."""

    def read_text_layer(self, page: int) -> list[Word]:
        """The words of the page's embedded text layer."""

    def find_text_boxes(self, page: int) -> list[Box]:
        """The boxes of all embedded text, including hidden text."""

    def read_notes(self, page: int) -> list[Word]:
        """The words of pop-up comments. Each word has the bounding box of its comment's marker."""

    def find_struck_boxes(self, page: int) -> list[Box]:
        """The regions of struck-through text, which `read_text_layer` omits and OCR must not read."""

    def is_scan(self, page: int) -> bool:
        """Whether images cover most of the page."""

    def confirm_blank(self, page: int) -> None:
        """Raise UnreadableFileError if the page renders blank because its content is damaged."""

    def get_page_label(self, page: int) -> str | None: ...

    def close(self) -> None: ...
