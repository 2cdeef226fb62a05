"""Rewrites an OOXML or OpenDocument package before LibreOffice converts it."""

import errno
import io
import re
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from lxml import etree

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest.containers import ZIP_ERRORS
from folioscope.ingest.office import odf_content, sandbox, saved_values, slides, word_content
from folioscope.ingest.office.alt_chunks import expand_alt_chunks, list_nested_documents
from folioscope.ingest.office.charts import iter_workbook_charts
from folioscope.ingest.office.package import OfficePackage, get_attribute
from folioscope.ingest.office.sheet_xml import Element
from folioscope.ingest.office.supplements import Supplement
from folioscope.ingest.office.svg import rasterize_svg
from folioscope.ingest.reporting import report_warning

_REWRITTEN_PART = re.compile(
    r"xl/(worksheets/[^/]+|styles|workbook)\.xml|word/(document|header|footer|footnotes|endnotes)[^/]*\.xml"
    r"|ppt/(slides/[^/]+|presentation)\.xml|content\.xml"
)


def prepare_package(path: Path) -> list[Supplement]:
    """Rewrite the package at `path`, and return what must be printed below its pages.

    A failure fails the document: converted as it is, it would show tracked deletions and recomputed values.
    """
    temporary_path = path.with_suffix(".draft")
    try:
        supplements = _rewrite_package(path, temporary_path)
    except (*ZIP_ERRORS, RuntimeError, etree.XMLSyntaxError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # such as a full disk
            raise
        message = "The document is damaged: a part of it cannot be parsed, so its text could be read incorrectly."
        raise UnreadableFileError(
            "damaged_file", message, "Open it in the program that made it, and save it again."
        ) from error
    temporary_path.replace(path)
    return supplements


def _rewrite_package(source_file: Path | IO[bytes], target_file: Path | IO[bytes]) -> list[Supplement]:
    supplements: list[Supplement] = []
    with zipfile.ZipFile(source_file) as source, zipfile.ZipFile(target_file, "w") as target:
        package = OfficePackage(source)
        chunk_names = list_nested_documents(package)
        for entry in source.infolist():
            name = entry.filename.replace("\\", "/")
            with source.open(entry) as part, target.open(name, "w", force_zip64=entry.file_size > 2**30) as output:
                if _REWRITTEN_PART.fullmatch(name):
                    root = package.parse_part(name)
                    supplements += _rewrite_part(root, name, package)
                    root.getroottree().write(output, encoding="utf-8", xml_declaration=True)
                elif name.lower() in chunk_names:
                    supplements += _rewrite_package(io.BytesIO(part.read()), nested_package := io.BytesIO())
                    output.write(nested_package.getvalue())
                elif name.lower().endswith(".svg") and not sandbox.is_available():
                    output.write(rasterize_svg(part.read()))
                else:
                    shutil.copyfileobj(part, output)
    return supplements


def _rewrite_part(root: Element, name: str, package: OfficePackage) -> Iterator[Supplement]:
    _report_unread_objects(root)
    if name == "xl/workbook.xml":
        yield from iter_workbook_charts(root, package)
    elif name == "xl/styles.xml":
        saved_values.set_iso_date_formats(root)
    elif name.startswith("xl/"):
        saved_values.freeze_sheet(root, package)
    elif name.startswith("word/"):
        saved_values.freeze_docx_text(root)
        word_content.linearize_word_equations(root)
        word_content.replace_checkbox_fields(root)
        word_content.repeat_merged_labels(root)
        if name.startswith("word/document"):  # a header may be unused, which would look like clipping
            yield from word_content.iter_word_supplements(root, package, name)
        yield from expand_alt_chunks(root, package, name)
    elif name == "ppt/presentation.xml":
        yield from slides.iter_slide_supplements(package, name)
    elif name.startswith("ppt/"):
        saved_values.freeze_slide_dates(root)
        slides.linearize_slide_equations(root)
    else:
        saved_values.freeze_odf_text(root)
        if root.find("{*}body/{*}text") is not None:
            yield from odf_content.prepare_odf_text(root, package)
        yield from odf_content.iter_odf_slide_supplements(root, package)


def _report_unread_objects(root: Element) -> None:
    for element in root.iter("{*}OLEObject", "{*}oleObj", "{*}oleObject", "{*}blip"):
        aspect = element.get("DrawAspect") or element.get("dvAspect") or ""
        if aspect.lower().endswith("icon") or element.get("showAsIcon") in ("1", "true"):
            report_warning("embedded_file_not_read", "A file that is shown as an icon is not read. Upload it itself.")
        elif get_attribute(element, "link") and not get_attribute(element, "embed"):
            report_warning("linked_content_not_loaded", "Linked pictures are not loaded. Embed them in the document.")
