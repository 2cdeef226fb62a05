"""Finds the speaker notes and charts of a PowerPoint file, and rewrites its equations."""

from collections.abc import Iterator

from lxml import etree

from folioscope.ingest.equations import linearize_omml
from folioscope.ingest.office.charts import read_ooxml_chart
from folioscope.ingest.office.package import OfficePackage, add_child, get_attribute, qualify_in_namespace
from folioscope.ingest.office.sheet_xml import Element
from folioscope.ingest.office.supplements import Supplement, make_paragraphs

NOTES_HEADING = "Speaker notes"
_NON_NOTE_PLACEHOLDERS = ("sldImg", "sldNum", "hdr", "ftr", "dt")


def iter_slide_supplements(package: OfficePackage, presentation_name: str) -> Iterator[Supplement]:
    slides = package.get_relationships(presentation_name)
    references = package.parse_part(presentation_name).iterfind("{*}sldIdLst/{*}sldId")
    slide_ids = [slide_id for reference in references if (slide_id := get_attribute(reference, "id")) in slides]
    for page, slide_id in enumerate(slide_ids, 1):
        relationships = package.get_relationships(slides[slide_id].part_name)
        for chart in package.parse_part(slides[slide_id].part_name).iter("{*}chart"):
            if relationship := relationships.get(get_attribute(chart, "id") or ""):
                yield from read_ooxml_chart(package, relationship.part_name, page)
        for part_name in package.list_related_parts(slides[slide_id].part_name, "notesSlide"):
            if blocks := make_paragraphs(_list_notes(package.parse_part(part_name))):
                yield Supplement(page, NOTES_HEADING, blocks)


def linearize_slide_equations(slide: Element) -> None:
    """LibreOffice replaces a shape that contains an equation with the equation alone, or with a picture."""
    for alternatives in slide.findall(".//{*}AlternateContent"):
        if alternatives.find("{*}Choice//{*}oMath") is not None:
            for shape in list(alternatives.find("{*}Choice")):
                alternatives.addprevious(shape)
            alternatives.getparent().remove(alternatives)
    for equation in slide.findall(".//{*}p/{*}m"):
        run = add_child(equation.getparent(), "r")
        run.extend(equation.findall(f".//{qualify_in_namespace(run, 'rPr')}")[:1])
        add_child(run, "t").text = "".join(map(linearize_omml, equation.iterchildren("*")))
        equation.getparent().replace(equation, run)


def _list_notes(notes: Element) -> list[str]:
    linearize_slide_equations(notes)
    for field in notes.findall(".//{*}fld[@type='slidenum']"):
        field.getparent().remove(field)
    paragraphs = [
        paragraph
        for shape in notes.iter("{*}sp")
        if get_attribute(shape.find(".//{*}ph"), "type") not in _NON_NOTE_PLACEHOLDERS
        for paragraph in shape.iter("{*}p")
    ]
    return [
        "".join(
            "\n" if etree.QName(item).localname == "br" else item.text or "" for item in paragraph.iter("{*}t", "{*}br")
        )
        for paragraph in paragraphs
    ]
