import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.files import encode_image_file, make_image
from tests.ingest.pages import FACT, make_image_object, make_raw_pdf, make_stream, make_text_line

SECRET = "Thornquist"
BAR = "58 665 72 18"
ANNOTATED_PAGE = "/MediaBox[0 0 600 800]/Annots[6 0 R]"
BLACK_IMAGE = make_image_object(Image.new("L", (8, 8)))
NOISE_IMAGE = make_image_object(Image.fromarray(np.random.default_rng(0).integers(0, 30, (8, 32), np.uint8)))
SCAN_LINES = [FACT, SECRET, "Nothing was returned during the spring.", "The next count is due in October."]
OCR_LAYER = "".join(make_text_line(text, y=700 - 30 * index) for index, text in enumerate(SCAN_LINES))
FULL_PAGE_IMAGE = "q 600 0 0 800 0 0 cm /X Do Q "


def make_covered_pdf(cover, *objects, text=SECRET, background="", **options):
    """FACT, and on the next line `text`, which is drawn after `background` and before `cover`."""
    return make_raw_pdf(
        f"{make_text_line(FACT)}q {background} Q {make_text_line(text, y=670)}{cover}", *objects, **options
    )


def make_annotation(subtype, entries=""):
    rect = "/Rect[58 665 130 683]/QuadPoints[58 683 130 683 58 665 130 665]"
    return f"<</Type/Annot/Subtype/{subtype}/F 4{rect}{entries}>>"


@pytest.mark.parametrize("text", [SECRET, "Ann Lee", "4417-0093", "7", "X", "000", "$ -", "J. R.", "(a)"])
def test_short_text_on_its_own_line_is_not_extracted_from_under_a_bar(extract_page, text):
    assert extract_page(make_covered_pdf(f"{BAR} re f", text=text)).text == FACT


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize(
    ("cover", "image"),
    [
        pytest.param(f"1 g {BAR} re f", BLACK_IMAGE, id="white"),
        pytest.param(f"0.8 0.1 0.1 rg {BAR} re f", BLACK_IMAGE, id="red"),
        pytest.param("60 669.5 66 8.5 re f", BLACK_IMAGE, id="ascenders-and-descenders-visible"),
        pytest.param("20 500 500 185 re f", BLACK_IMAGE, id="loose"),
        pytest.param("16 w 58 674 m 130 674 l S", BLACK_IMAGE, id="stroke"),
        pytest.param("q 72 0 0 18 58 665 cm /X Do Q", BLACK_IMAGE, id="image"),
        pytest.param("q 72 0 0 18 58 665 cm /X Do Q", NOISE_IMAGE, id="noisy-image"),
    ],
)
def test_every_kind_of_bar_hides_text_at_every_rotation(extract_page, cover, image, rotation):
    assert extract_page(make_covered_pdf(cover, image, page=f"/MediaBox[0 0 600 800]/Rotate {rotation}")).text == FACT


@pytest.mark.parametrize(
    "annotation",
    [
        make_annotation("Square", "/IC[0 0 0]"),
        make_annotation("Highlight", f"/C[0 0 0]/Contents({SECRET})"),
        make_annotation("Ink", "/C[0 0 0]/BS<</W 16>>/InkList[[58 674 130 674]]"),
        make_annotation("Redact", "/AP<</N 7 0 R>>"),
        make_annotation("Polygon", "/AP<</N 7 0 R>>"),
    ],
    ids=["square", "highlight", "ink", "redact", "polygon"],
)
def test_an_annotation_hides_text(extract_page, annotation):
    appearance = make_stream("0 0 72 18 re f", "/Subtype/Form/BBox[0 0 72 18]")
    assert extract_page(make_covered_pdf("", annotation, appearance, page=ANNOTATED_PAGE)).text == FACT


@pytest.mark.parametrize(
    "layers",
    [
        {"cover": "58 665 64 18 re f"},
        {"cover": "", "background": "58 665 64 18 re f"},
        {"cover": "", "background": "64 0 0 18 58 665 cm /X Do"},
        {"cover": "0 0 1 1 re f " * 6000 + "58 665 64 18 re f"},
    ],
    ids=["bar", "black-highlight", "image-behind", "after-many-objects"],
)
def test_only_the_visible_part_of_a_word_is_extracted(extract_page, layers):
    pdf = make_covered_pdf(layers["cover"], BLACK_IMAGE, text="441700935521", background=layers.get("background", ""))
    assert extract_page(pdf).text == f"{FACT} 5521"


def test_a_label_on_a_bar_is_extracted_instead_of_the_text_under_it(extract_page):
    assert (
        extract_page(make_covered_pdf(f"{BAR} re f 1 g " + make_text_line("Withheld", 64, 670))).text
        == f"{FACT} Withheld"
    )


@pytest.mark.parametrize("is_layer_under_scan", [False, True])
@pytest.mark.parametrize("bar", ["path", "in-scan", "in-scan-partial"])
def test_an_ocr_layer_is_not_extracted_from_under_a_bar(extract_page, bar, is_layer_under_scan):
    scan = make_image("\n".join(SCAN_LINES)).convert("L")
    if bar != "path":
        ImageDraw.Draw(scan).rectangle((87, 175, 195 if bar == "in-scan" else 160, 203), fill=20)
    noisy = np.asarray(scan) * 0.9 + np.random.default_rng(0).integers(0, 20, (scan.height, scan.width))
    scan = Image.open(io.BytesIO(encode_image_file(Image.fromarray(noisy.astype(np.uint8)), "JPEG", quality=60)))
    content = OCR_LAYER + FULL_PAGE_IMAGE if is_layer_under_scan else f"{FULL_PAGE_IMAGE}3 Tr {OCR_LAYER}"
    text = extract_page(make_raw_pdf(content + (f"{BAR} re f" if bar == "path" else ""), make_image_object(scan))).text
    assert "Thorn" not in text
    assert all(visible in text for visible in SCAN_LINES if visible != SECRET)


def test_text_that_was_covered_before_a_scan_was_drawn_is_not_its_ocr_layer(extract_page):
    content = f"{make_text_line(SECRET)}1 g 0 0 600 800 re f {FULL_PAGE_IMAGE}"
    assert extract_page(make_raw_pdf(content, make_image_object(make_image(FACT)))).text == FACT


def test_a_frame_over_a_scan_keeps_its_ocr_layer(extract_page):
    layer = OCR_LAYER.replace(SECRET, "Thornqu1st")
    content = f"{FULL_PAGE_IMAGE}3 Tr {layer}50 660 90 28 re 52 662 86 24 re f*"
    assert (
        "Thornqu1st" in extract_page(make_raw_pdf(content, make_image_object(make_image("\n".join(SCAN_LINES))))).text
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param("50 660 300 26 re f 1 g", "", id="white-on-black"),
        pytest.param("0.93 g", "50 660 300 26 re 52 662 296 22 re f*", id="pale-in-a-frame"),
        pytest.param("1 Tr 0.1 w", "50 660 300 26 re 52 662 296 22 re f*", id="outlined"),
        pytest.param("", "58 674 200 1 re f", id="struck-through"),
        pytest.param("", "1 g 50 660 300 26 re f 0 g {text}", id="drawn-again-on-top"),
    ],
)
def test_visible_text_is_kept_exactly(extract_page, before, after):
    text = 'Il1 O0 "L_T": i = j, U - 7.'
    content = make_text_line(text, y=670)
    assert (
        extract_page(make_raw_pdf(f"{make_text_line(FACT)}{before} {content}{after.format(text=content)}")).text
        == f"{FACT} {text}"
    )


def test_highlighted_text_and_its_comment_are_kept(extract_page):
    highlight = make_annotation("Highlight", f"/C[1 1 0]/Contents(Ask {SECRET})")
    assert extract_page(make_covered_pdf("", highlight, page=ANNOTATED_PAGE)).text == f"{FACT} {SECRET} Ask {SECRET}"
