"""The same text as LibreOffice, Typst and Chromium write it. Each has its own way of placing glyphs."""

import html
import io
import json
import re

import docx
import pytest
import typst
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from playwright.sync_api import sync_playwright

from folioscope.ingest.detection import CSV, DOCX, MARKDOWN
from tests.ingest.pages import convert_to_page_texts
from tests.ingest.pdf.builders import read_pdf_lines
from tests.programs import require_program

FORMATTED_LINES = {
    "Notice is {strike:60}90 days.": "Notice is 90 days.",
    "An {underline:underlined 15} stays": "An underlined 15 stays",
    "About 6 x 10{super:7} cells in 2 cm{super:3} of it": "About 6 x 10⁷ cells in 2 cm³ of it",
    "Crew 480{super:2} and CO{sub:2} rose": "Crew 480 2 and CO2 rose",
    "The {spaced:FINAL NOTICE 2031} follows": "The FINAL NOTICE 2031 follows",
}
COMPLEX_LINES = ["सर्वेक्षण पूर्ण होने में सिर्फ 12 दिन हैं", "நிறுவனத்தின் புதிய கொள்கை வெளியிடப்பட்டது", "বার্ষিক কর্ম পূর্ণ হবে"]


def split_runs(line):
    return [(match[1], match[2] or match[0]) for match in re.finditer(r"\{(\w+):([^}]*)\}|[^{]+", line)]


def test_typst_formatting():
    calls = {None: "text(", "spaced": "text(tracking: 3pt, "}
    source = "\n\n".join(
        "".join(f"#{calls.get(style, f'{style}(')}{json.dumps(text)});" for style, text in split_runs(line))
        for line in FORMATTED_LINES
    )
    assert read_pdf_lines(typst.compile(source.encode(), ignore_system_fonts=True)) == list(FORMATTED_LINES.values())


def test_markdown_strike_through_and_complex_scripts(tmp_path):
    [text] = convert_to_page_texts(tmp_path, "\n\n".join(["Pay ~~18~~21 now", *COMPLEX_LINES]).encode(), MARKDOWN)
    assert text.splitlines() == ["Pay 21 now", *COMPLEX_LINES]


@pytest.mark.parametrize("line", ["সিম্বোলিক সক্রিয়তা", "الألماني متفرّد", "កំពូល បន្ទះរមូរ"])
def test_typst_glyphs_with_several_characters(tmp_path, line):
    assert convert_to_page_texts(tmp_path, line.encode(), MARKDOWN) == [f"{line}\n"]


def test_full_width_numbers_in_adjacent_cells_stay_apart(tmp_path):
    numbers = ["\uff14\uff10", "\uff0d\uff17\uff0e\uff15", "\uff19\uff05"]
    [text] = convert_to_page_texts(tmp_path, f"a,b,c\n{','.join(numbers)}\n".encode(), CSV)
    assert text.splitlines()[1].split() == numbers


@pytest.mark.requires_program("soffice")
def test_libreoffice(tmp_path):
    document, namespace = docx.Document(), nsdecls("w")
    properties = {"strike": "strike", "underline": 'u w:val="single"', "spaced": 'spacing w:val="60"'}
    properties |= {style: f'vertAlign w:val="{style}script"' for style in ("super", "sub")}
    for line in [*FORMATTED_LINES, *COMPLEX_LINES]:
        paragraph = document.add_paragraph()
        for style, text in split_runs(line):
            run_properties = paragraph.add_run(text).element.get_or_add_rPr()
            run_properties.extend([parse_xml(f"<w:{properties[style]} {namespace}/>")] if style else [])
    # One substitute font draws both Symbol and Wingdings, and code 6F is in both.
    paragraph = document.add_paragraph()
    for font, code in [("Symbol", "6D"), ("Symbol", "A3"), ("Symbol", "6F"), ("Wingdings", "6F"), ("Wingdings", "FE")]:
        paragraph.add_run("is ").element.append(parse_xml(f'<w:sym {namespace} w:font="{font}" w:char="F0{code}"/>'))
        paragraph.add_run(" ")
    document.save(content := io.BytesIO())
    [text] = convert_to_page_texts(tmp_path, content.getvalue(), DOCX)
    assert text.splitlines() == [*FORMATTED_LINES.values(), *COMPLEX_LINES, "is μ is ≤ is \u03bf is ☐ is ☒"]


def test_chromium():
    tags = {None: "span", "underline": "u", "super": "sup", "spaced": 'span style="letter-spacing:3pt"'}
    lines = [*COMPLEX_LINES, "تقرير شركة Varga السنوي"]
    paragraphs = [
        "".join(f"<{(tag := tags.get(style, style))}>{html.escape(text)}</{tag.split()[0]}>" for style, text in runs)
        for runs in map(split_runs, [*FORMATTED_LINES, *lines])
    ]
    paragraphs.append("<input type=checkbox> Tea <input type=checkbox checked> Coffee")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require_program("chromium"), args=["--disable-gpu"])
        page = browser.new_page()
        page.set_content("".join(f"<p dir=auto>{paragraph}</p>" for paragraph in paragraphs))
        pdf = page.pdf()
    assert read_pdf_lines(pdf) == [*FORMATTED_LINES.values(), *lines, "[ ] Tea [x] Coffee"]
