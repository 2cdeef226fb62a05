"""Converts Word, Excel, PowerPoint, RTF and OpenDocument files to PDF."""

import re
import shutil
import zipfile
from pathlib import Path

import msoffcrypto

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest import detection
from folioscope.ingest.office import libreoffice, sandbox
from folioscope.ingest.office.preparation import prepare_package
from folioscope.ingest.office.rtf_fields import remove_field_instructions
from folioscope.ingest.office.spreadsheets import fit_to_pages
from folioscope.ingest.office.supplements import add_supplements
from folioscope.ingest.reporting import report_warning

_SUFFIX_AND_COMPONENT = {
    detection.DOCX: ("docx", "writer"),
    detection.DOC: ("doc", "writer"),
    detection.RTF: ("rtf", "writer"),
    detection.ODT: ("odt", "writer"),
    detection.XLSX: ("xlsx", "calc"),
    detection.XLS: ("xls", "calc"),
    detection.ODS: ("ods", "calc"),
    detection.PPTX: ("pptx", "impress"),
    detection.PPT: ("ppt", "impress"),
    detection.ODP: ("odp", "impress"),
    detection.ODG: ("odg", "impress"),
}
# These formats cannot be parsed here, so LibreOffice converts them to OpenDocument first.
_INTERMEDIATE_SUFFIXES = {detection.DOC: "odt", detection.RTF: "odt", detection.PPT: "odp"}
_EQUATION_MARKER = re.compile(rb"\\mmath|Equation\.(3|DSMT)|opendocument\.formula")


def convert_office_to_pdf(path: Path, media_type: str, output_directory: Path) -> Path:
    if media_type not in _SUFFIX_AND_COMPONENT:
        raise detection.build_unsupported_error()
    suffix, component = _SUFFIX_AND_COMPONENT[media_type]
    source: Path | None = shutil.copyfile(path, output_directory / f"document.{suffix}")
    if source and media_type == detection.RTF and not sandbox.is_available():
        remove_field_instructions(source)
    if source and media_type in _INTERMEDIATE_SUFFIXES:
        source = libreoffice.convert_file(source, _INTERMEDIATE_SUFFIXES[media_type], component)
    supplements = prepare_package(source) if source and media_type != detection.XLS else []
    if source and component == "calc" and (source := libreoffice.convert_file(source, "fods", component)):
        fit_to_pages(source)
    if source and (pdf := libreoffice.convert_file(source, "pdf", component)):
        _check_math_support(path, media_type)
        return add_supplements(pdf, supplements)
    # Checked last: Excel's write protection encrypts with a default password, which LibreOffice can open.
    if media_type in (detection.DOC, detection.XLS, detection.PPT) and _is_encrypted(path):
        raise detection.build_encrypted_office_error()
    message = (
        "LibreOffice could not convert the document: it is damaged, or needs more memory than the renderer's limit."
    )
    raise UnreadableFileError("conversion_failed", message, "Export it as PDF from the program that made it.")


def _check_math_support(path: Path, media_type: str) -> None:
    """Without its Math component, LibreOffice omits the equations that `prepare_package` does not rewrite."""
    try:
        libreoffice.find_executable("math")
    except UnreadableFileError as error:
        content = path.read_bytes() if media_type in _INTERMEDIATE_SUFFIXES else b""
        if media_type in (detection.ODP, detection.ODG, detection.ODS):
            with zipfile.ZipFile(path) as archive:
                content = archive.read("META-INF/manifest.xml")
        if _EQUATION_MARKER.search(content):
            report_warning("equation_not_read", f"Equations may be missing. {error}")


def _is_encrypted(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            return bool(msoffcrypto.OfficeFile(file).is_encrypted())
        except Exception:  # msoffcrypto raises arbitrary errors for a damaged file, which the caller reports
            return False
