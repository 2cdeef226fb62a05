"""Builds PDFs from raw objects, and inspects the content that is extracted from a page."""

import itertools
import zlib

import numpy as np

from folioscope.domain.geometry import enclose_boxes
from folioscope.domain.pages import join_words
from folioscope.imaging.boxes import convert_to_pixels
from folioscope.imaging.images import decode_image
from folioscope.ingest import tasks

FACT = "The Harwick depot shipped 4,817 pallets."
FONT = "/Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding"
_file_numbers = itertools.count()


def make_stream(data, entries=""):
    data = data if isinstance(data, bytes) else data.encode("latin-1")
    return f"<<{entries}/Length {len(data)}>>\nstream\n".encode() + data + b"\nendstream"


def make_image_object(image):
    entries = f"/Subtype/Image/Width {image.width}/Height {image.height}/ColorSpace/DeviceGray/BitsPerComponent 8"
    return make_stream(zlib.compress(image.convert("L").tobytes(), 1), f"{entries}/Filter/FlateDecode")


def make_raw_pdf(content, *extra, page="/MediaBox[0 0 600 800]", tree="", catalog=""):
    """One page. Extra objects are numbered from 6; the first serves as the XObject /X and as the font /G."""
    resources = "/Font<</F 5 0 R/G 6 0 R>>/XObject<</X 6 0 R>>"
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        f"<</Type/Pages/Kids[3 0 R]/Count 1{tree}>>",
        f"<</Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<<{resources}>>{page}>>",
        content if isinstance(content, bytes) else make_stream(content),
        f"<<{FONT}>>",
        *extra,
    ]
    pdf, xref_table = b"%PDF-1.7\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        xref_table += f"{len(pdf):010} 00000 n \n"
        pdf += b"%d 0 obj\n%b\nendobj\n" % (number, body if isinstance(body, bytes) else body.encode("latin-1"))
    size = len(objects) + 1
    return (
        pdf
        + f"xref\n0 {size}\n{xref_table}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{len(pdf)}\n%%EOF\n".encode()
    )


def make_text_line(text, x=60, y=700, font="/F 14"):
    """The default position is that of the first line of `tests.files.make_pdf`."""
    return f"BT {font} Tf {x} {y} Td ({text}) Tj ET\n"


def write_file(directory, content):
    path = directory / f"file-{next(_file_numbers)}"
    path.write_bytes(content)
    return path


class ExtractedPage:
    def __init__(self, path, page_number=1):
        self.content, encoded_image = tasks.read_page(path, page_number)
        self.image, self.words = decode_image(encoded_image.data), self.content.words
        self.text = join_words(self.words)

    def find_phrase_box(self, phrase):
        """The bounding box of `phrase`, which must occur exactly once on the page."""
        expected, texts = phrase.split(), [word.text for word in self.words]
        starts = [start for start in range(len(texts)) if texts[start : start + len(expected)] == expected]
        assert len(starts) == 1, self.text
        return enclose_boxes(word.box for word in self.words[starts[0] : starts[0] + len(expected)])

    def is_only_visible_text(self, phrase):
        """Whether the box of `phrase` matches the bounds of all dark pixels in the page image."""
        rows, columns = np.nonzero(np.asarray(self.image.convert("L")) < 128)
        dark_bounds = columns.min(), rows.min(), columns.max(), rows.max()
        return (
            np.abs(np.subtract(convert_to_pixels(self.find_phrase_box(phrase), self.content.size), dark_bounds)).max()
            < 16
        )


def convert_to_page_texts(directory, content, media_type):
    """Convert a text or Office file, and return each page's text layer and comments with line breaks."""
    from folioscope.ingest.pdf.backend import PdfBackend

    scratch = directory / f"scratch-{next(_file_numbers)}"
    scratch.mkdir()
    backend = PdfBackend(tasks.convert_to_pdf(write_file(directory, content), media_type, scratch))
    page_numbers = range(1, backend.page_count + 1)
    return [
        join_words(backend.read_text_layer(page), "\n") + "\n" + join_words(backend.read_notes(page))
        for page in page_numbers
    ]
