import numpy as np
import pypdfium2 as pdfium
import pytest
import typst
from PIL import Image, ImageOps

from folioscope.domain.geometry import Box, Size
from folioscope.imaging.images import crop_image, decode_image, rotate_image
from folioscope.ingest import tasks
from folioscope.ingest.pipeline import PAGE_PIXELS
from folioscope.ingest.text.fonts import load_fonts
from tests.files import create_pdf, encode_image_file, is_on_line, make_image
from tests.ingest.pages import FACT, make_image_object, make_raw_pdf, make_text_line, write_file

LINES = [FACT, "Nothing was returned during the spring.", "The next count is due in October."]
# Whether OCR detects a final period in a JPEG depends on the CPU's inference precision.
FACT_WITHOUT_PERIOD = "The Harwick depot shipped 4,817 pallets"
BODY = "\n".join(LINES)
FULL_PAGE_IMAGE = "q 600 0 0 800 0 0 cm /X Do Q "


def render_first_page(pdf, scale=1.5):
    return pdfium.PdfDocument(pdf)[0].render(scale=scale).to_pil().convert("RGB")


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_scan_is_turned_upright(extract_page, quarter_turns):
    page = extract_page(encode_image_file(rotate_image(make_image(BODY), quarter_turns), "PDF", resolution=108))
    assert page.content.quarter_turns == 4 - quarter_turns
    assert page.image.width < page.image.height
    assert is_on_line(page.find_phrase_box(FACT), 0)


@pytest.mark.parametrize("upside_down", [False, True])
def test_scan_below_a_typed_header_is_recognized(extract_page, upside_down):
    scan = make_image_object(rotate_image(make_image(BODY), 2 * upside_down))
    page = extract_page(make_raw_pdf(FULL_PAGE_IMAGE + make_text_line("Received by the mail room", y=770), scan))
    assert page.text.startswith(f"Received by the mail room {FACT}")
    assert page.find_phrase_box(FACT).center == pytest.approx((0.68, 0.88) if upside_down else (0.32, 0.12), abs=0.02)


@pytest.mark.parametrize("is_layer_under_scan", [False, True])
def test_scanner_text_layer_is_not_duplicated_by_ocr(extract_page, is_layer_under_scan):
    layer = "".join(make_text_line(text.replace("8", "B"), y=700 - 30 * n) for n, text in enumerate(LINES))
    page = extract_page(
        make_raw_pdf(
            layer + FULL_PAGE_IMAGE if is_layer_under_scan else f"{FULL_PAGE_IMAGE}3 Tr {layer}",
            make_image_object(make_image(BODY)),
        )
    )
    assert page.text == " ".join(LINES).replace("8", "B")


@pytest.mark.parametrize("offset", [(0, 9), (0, 30), (120, 0), (0, 300)])
def test_misaligned_text_layer_is_replaced_by_ocr(extract_page, offset):
    layer = "".join(make_text_line(text, 60 + offset[0], 700 - offset[1] - 30 * n) for n, text in enumerate(LINES))
    noise = np.random.default_rng(0).integers(0, 20, (1200, 900))
    scan = Image.fromarray((np.asarray(make_image(BODY).convert("L")) * 0.9 + noise).astype(np.uint8))
    page = extract_page(make_raw_pdf(f"{FULL_PAGE_IMAGE}3 Tr {layer}", make_image_object(scan)))
    assert page.text == " ".join(LINES)
    assert is_on_line(page.find_phrase_box(FACT), 0)


def test_outlined_text_is_recognized(extract_page):
    outlines = typst.compile(f"#set page(width: 300pt, height: 40pt, margin: 9pt)\n{FACT}".encode(), format="svg")
    pdf = create_pdf()
    pdf.add_page()
    pdf.image(outlines, x=50, y=300, w=450)
    assert extract_page(bytes(pdf.output())).is_only_visible_text(FACT)


def test_ocr_orders_prose_by_column_and_tables_by_row(extract_page):
    left = [f"following paragraph {n} continues" for n in range(5)]
    right = [f"neighbouring column {n} continues" for n in range(5)]
    prose = "".join(
        make_text_line(left[n], y=700 - 18 * n) + make_text_line(right[n], 320, 700 - 18 * n) for n in range(5)
    )
    assert extract_page(
        encode_image_file(render_first_page(make_raw_pdf(make_text_line("Heading", y=740) + prose)))
    ).text == " ".join(["Heading", *left, *right])

    rows = [(f"Depot number {n} in the north", f"Closed for repairs until May {n}") for n in range(1, 6)]
    table = "".join(
        make_text_line(a, y=700 - 18 * n) + make_text_line(b, 320, 700 - 18 * n) for n, (a, b) in enumerate(rows)
    )
    assert extract_page(encode_image_file(render_first_page(make_raw_pdf(table)))).text == " ".join(
        cell for row in rows for cell in row
    )


def test_ocr_recognizes_chinese_and_accents(extract_page):
    lines = ["茶厂今年包装了7359箱乌龙茶", "Le dépôt a expédié des théières"]
    source = "\n\n".join(['#set text(font: "Noto Sans CJK SC", size: 16pt)', *lines]).encode()
    page = extract_page(typst.compile(source, format="png", font_paths=load_fonts(include_system_fonts=False)))
    assert page.text == " ".join(lines)


@pytest.mark.parametrize(
    ("size", "scanned"),
    [((2384, 3370), False), ((227, 5670), False), ((1191, 1684), True), ((227, 5670), True)],
    ids=["poster", "receipt", "scanned-poster", "scanned-receipt"],
)
def test_small_text_on_a_large_page_is_recognized_within_the_pixel_budget(extract_page, size, scanned):
    content = make_raw_pdf(make_text_line(FACT, 20, 300, "/F 7"), page=f"/MediaBox[0 0 {size[0]} {size[1]}]")
    page = extract_page(encode_image_file(render_first_page(content, 2.5).convert("L"), "JPEG") if scanned else content)
    assert page.find_phrase_box(FACT)[:2] == pytest.approx((20 / size[0], 1 - 306 / size[1]), abs=0.01)
    assert page.content.size.pixels <= PAGE_PIXELS


def encode_with_exif_rotation(image):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode_image_file(rotate_image(image, -1), "JPEG", exif=exif)


def encode_transparent(image, text_color):
    rgba_image = Image.new("RGBA", image.size, text_color)
    rgba_image.putalpha(ImageOps.invert(image.convert("L")))
    return encode_image_file(rgba_image)


def encode_high_bit_depth(image, scale, image_format):
    return encode_image_file(
        Image.fromarray(np.asarray(image.convert("L")).astype(np.uint16) * scale + 300), image_format
    )


def encode_heic(image):
    import pillow_heif

    pillow_heif.register_heif_opener()
    return encode_image_file(image, "HEIF")


IMAGE_ENCODERS = {
    "exif": encode_with_exif_rotation,
    "black-on-transparent": lambda image: encode_transparent(image, "black"),
    "white-on-transparent": lambda image: encode_transparent(image, "white"),
    "cmyk": lambda image: encode_image_file(image.convert("CMYK"), "JPEG"),
    "16-bit": lambda image: encode_high_bit_depth(image, 250, "PNG"),
    "12-bit": lambda image: encode_high_bit_depth(image, 14, "TIFF"),
    "webp": lambda image: encode_image_file(image, "WEBP"),
    "heic": encode_heic,
    "fax": lambda image: encode_image_file(image.resize((1800, 1200)).convert("1", dither=0), "TIFF", dpi=(204, 102)),
}


@pytest.mark.parametrize("encoding", IMAGE_ENCODERS)
def test_image_is_normalized_before_ocr(extract_page, encoding):
    page = extract_page(IMAGE_ENCODERS[encoding](make_image(FACT_WITHOUT_PERIOD)))
    assert page.text == FACT_WITHOUT_PERIOD
    assert is_on_line(page.find_phrase_box(FACT_WITHOUT_PERIOD), 0)
    assert (page.content.quarter_turns, round(page.image.height / page.image.width, 2)) == (0, 1.33)


@pytest.mark.parametrize("quarter_turns", [0, 1])
def test_rendered_region_is_sharper_than_the_enlarged_page_image(tmp_path, quarter_turns):
    path = write_file(tmp_path, make_raw_pdf(make_text_line(FACT, font="/F 4")))
    box, size = Box(0.09, 0.115, 0.24, 0.13), Size(1200, 160)
    enlarged = crop_image(decode_image(tasks.read_page(path, 1)[1].data), box, size)
    if quarter_turns:
        box, size = Box(0.87, 0.09, 0.885, 0.24), Size(160, 1200)
    zoom = rotate_image(decode_image(tasks.render_region(path, 1, quarter_turns, box, size).data), -quarter_turns)
    sharp, blurred = (np.asarray(image.convert("L"), float) for image in (zoom, enlarged))
    assert np.corrcoef(sharp.ravel(), blurred.ravel())[0, 1] > 0.6
    assert np.abs(np.diff(sharp)).max() > 3 * np.abs(np.diff(blurred)).max()
