import base64
import http.server
import threading

import pytest

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest import tasks
from folioscope.ingest.detection import HTML
from folioscope.ingest.html.parsing import parse_html
from folioscope.ingest.reporting import collect_report
from folioscope.ingest.text.blocks import ImageBlock, Paragraph, TextTable, get_cell_text
from folioscope.structure.page import extract_page_structure
from tests.files import encode_image_file, make_image
from tests.ingest.pages import FACT, ExtractedPage, convert_to_page_texts, write_file


def list_lines(html):
    lines = []
    for block in parse_html(html):
        if isinstance(block, TextTable):
            lines += ["|".join(map(get_cell_text, row)) for row in block.rows]
        elif isinstance(block, Paragraph):
            lines.append(" ".join("".join(span.text for span in block.spans).split()))
    return lines


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<h1>Caf&eacute;</h1>\n<p>Every <b>19</b>&nbsp;days<p>4,<i>817</i>", ["Café", "Every 19 days", "4,817"]),
        ("<div>One<div>Two</div>Three<br>Four</div>", ["One", "Two", "Three Four"]),
        ("<title>Tab</title><script>document.write('<p>x')</script><noscript>Plain</noscript><!-- a -->", ["Plain"]),
        ("<style>.a{display:none}@media print{p{display:none}}</style><p class=a>x<p hidden>y<p>Shown", ["Shown"]),
        ("<style>body{display:none} ]]} p{color}</style><p style='a;;b:url('>Shown", ["Shown"]),
        ("<head><script src='a.js'/><title/></head><p>XHTML", ["XHTML"]),
        ("<div style='max-height:0;overflow:hidden'>Preview</div><div style='font-size:0'><p>Body</div>", ["Body"]),
        ("<ol start=3 type=a><li>One<li value=9><p>Two</ol><ul><li>Dot</ul>", ["c. One", "i. Two", "• Dot"]),
        ("<ol style='list-style:upper-roman' start=14><li>One</ol>", ["XIV. One"]),
        ("<div style='display:flex'><div>Total</div><div>930</div></div>", ["Total 930"]),
        ("<span style='float:left'>12</span><span style='margin-left:4px'>34</span>", ["12 34"]),
        ("<table><tr><td><table><tr><td>Total<td>930</table><tr><td><p>Thanks</table>", ["Total 930", "Thanks"]),
        ("<input type=checkbox checked>Paid <input value=7><input type=password value=x>", ["[x] Paid 7"]),
        ("<select><option>Red<option selected>Green</select>", ["Green"]),
        ("<math><msup><mn>10</mn><mn>5</mn></msup><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", ["10^5 1/2"]),
        ("<p class=MsoNormal><![if !supportLists]>1.<![endif]> Item<o:p></o:p></p><xml>x</xml>", ["1. Item"]),
        ("<font>" * 400 + "Deep" + "</font>" * 400 + "<p>End&#1;", ["Deep", "End"]),
    ],
)
def test_the_displayed_text_is_read_in_order(html, expected):
    assert list_lines(html) == expected


def test_merged_cells_keep_their_columns_and_only_labels_are_repeated():
    html = """<table><caption>Wells</caption>
        <tr><th rowspan=2>Region<th colspan=2>Count<tr><th>2025<th>2026
        <tr><td rowspan=2>Uplands<td rowspan=2>14<td>15<tr><td>16<tr><td colspan=100>End</table>"""
    assert list_lines(html) == ["Wells", "Region|Count", "|2025|2026", "Uplands|14|15", "Uplands||16", "End"]
    assert parse_html(html)[1].header_row_count == 2


def test_inline_styles_are_kept_in_cells():
    [table] = parse_html("<style>i{text-decoration:line-through}</style><table><tr><th>A<th><i>30</i> 4<sup>2</sup>")
    assert [span.styles[-1] for span in table.rows[0][1].spans] == ["struck", "bold", "superscript"]


def test_a_long_exported_table_repeats_its_header(tmp_path):
    rows = "".join(f"<tr><td>Depot {n}<td>{n + 100},50<td>Müller" for n in range(60))
    html = f"<meta charset=windows-1252><table><tr><td>Depot<td>Amount<td>Manager{rows}</table>"
    first, second = (page.splitlines() for page in convert_to_page_texts(tmp_path, html.encode("cp1252"), HTML))
    assert first[0] == second[0] == "Depot Amount Manager"
    assert first[1:] + second[1:] == [f"Depot {n} {n + 100},50 Müller" for n in range(60)]


def test_a_bold_number_is_not_taken_for_a_footnote_mark(tmp_path):
    path = write_file(tmp_path, b"<p>The espresso machine is descaled every <b>19</b> days.")
    content, image = tasks.read_page(tasks.convert_to_pdf(path, HTML, tmp_path), 1)
    [block] = extract_page_structure(content, 1, lambda: image.data).blocks
    assert block.text == "The espresso machine is descaled every 19 days."


def test_embedded_images_are_rendered_and_read(tmp_path):
    png = base64.b64encode(encode_image_file(make_image(FACT).crop((80, 110, 800, 190)))).decode()
    svg = '<svg viewBox="0 0 300 40"><text x="5" y="25" font-family="Noto Sans">Harvest 291</text></svg>'
    html = f'<p>Scan</p><img src="data:image/png;base64,{png}">{svg}'
    text = ExtractedPage(tasks.convert_to_pdf(write_file(tmp_path, html.encode()), HTML, tmp_path)).text
    assert ("4,817" in text, "291" in text) == (True, True)


def test_nothing_is_loaded_from_the_network_or_the_disk(tmp_path):
    (tmp_path / "a.png").write_bytes(encode_image_file(make_image("PRIVATE")))
    (tmp_path / "a.css").write_text("p { display: none }")
    requests = []

    class RecordingHandler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.requestline)

    with http.server.HTTPServer(("127.0.0.1", 0), RecordingHandler) as server, collect_report() as report:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        html = "".join(
            f'<link rel=stylesheet href="{base}/a.css"><style>@import "{base}/a.css";</style><img src="{base}/a.png">'
            f'<iframe src="{base}/a.css"></iframe><script src="{base}/a.js"></script>'
            f'<svg><text>-</text><image href="{base}/a.png" width="90" height="90"/></svg>'
            for base in (f"http://127.0.0.1:{server.server_port}", tmp_path.as_uri(), tmp_path)
        )
        try:
            blocks = parse_html(f"{html}<p>Own words")
        finally:
            server.shutdown()
    assert (requests, blocks[-1].spans[0].text) == ([], "Own words")
    assert not any(isinstance(block, ImageBlock) for block in blocks)
    assert "linked_content_not_loaded" in {warning.code for warning in report.warnings}


@pytest.mark.parametrize(
    ("html", "message"),
    [("<div id=app></div><script>start()</script>", "unless its scripts run"), ("<div>" * 3000, "cannot be parsed")],
    ids=["application", "too-deep"],
)
def test_an_unreadable_page_is_rejected_with_its_cause(tmp_path, html, message):
    with pytest.raises(UnreadableFileError, match=message):
        convert_to_page_texts(tmp_path, html.encode(), HTML)
