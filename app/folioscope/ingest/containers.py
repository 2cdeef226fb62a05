"""Inspects zip and OLE containers to distinguish Office documents from archives. Runs only in renderer processes."""

import struct
import zipfile
import zlib
from pathlib import Path

import olefile

from folioscope.domain.errors import TooLargeError
from folioscope.ingest import detection
from folioscope.ingest.detection import (
    HEAD_BYTES,
    build_damaged_error,
    build_encrypted_office_error,
    build_unsupported_error,
    detect_media_type,
)

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, struct.error, NotImplementedError)
_OOXML_DIRECTORIES = {"word": detection.DOCX, "xl": detection.XLSX, "ppt": detection.PPTX}
_OLE_STREAMS = {
    "WordDocument": detection.DOC,
    "Workbook": detection.XLS,
    "Book": detection.XLS,
    "PowerPoint Document": detection.PPT,
    "__properties_version1.0": detection.OUTLOOK,
}


def identify_container(path: Path, name: str, max_expanded_bytes: int, encoding: str | None = None) -> str:
    with path.open("rb") as file:
        media_type = detect_media_type(file.read(HEAD_BYTES), name, encoding)
    if media_type == detection.OLE:
        return _detect_ole_type(path)
    if media_type != detection.ZIP:
        return media_type
    with open_zip(path) as archive:
        media_type = _detect_zip_type(archive)
        if media_type != detection.ZIP and sum(entry.file_size for entry in archive.infolist()) > max_expanded_bytes:
            raise build_expansion_limit_error(max_expanded_bytes)
    return media_type


def open_zip(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except ZIP_ERRORS as error:
        raise build_damaged_error("zip archive or Office document") from error


def build_expansion_limit_error(max_bytes: int) -> TooLargeError:
    message = f"The file expands to more than the limit of {max_bytes:,} bytes."
    return TooLargeError("archive_too_large", message, "Split it, or raise FOLIOSCOPE_LIMITS_ARCHIVE_BYTES.")


def _detect_zip_type(archive: zipfile.ZipFile) -> str:
    names = set(archive.namelist())
    if "[Content_Types].xml" in names:
        directories = {name.split("/")[0] for name in names}
        if matches := [media_type for directory, media_type in _OOXML_DIRECTORIES.items() if directory in directories]:
            return matches[0]
        raise build_unsupported_error("a Microsoft package other than Word, Excel or PowerPoint")
    if "Index/Document.iwa" in names:
        raise build_unsupported_error("a Pages, Numbers or Keynote document")
    if "mimetype" not in names:
        return detection.ZIP
    declared_type = _read_member_head(archive, "mimetype").decode("ascii", "replace").strip().removesuffix("-template")
    if declared_type not in (detection.ODT, detection.ODS, detection.ODP, detection.ODG):
        raise build_unsupported_error("an EPUB book" if "epub" in declared_type else None)
    if "META-INF/manifest.xml" in names and b"encryption-data" in _read_member_head(archive, "META-INF/manifest.xml"):
        raise build_encrypted_office_error()
    return declared_type


def _read_member_head(archive: zipfile.ZipFile, name: str) -> bytes:
    try:
        with archive.open(name) as member:
            return member.read(2**20)
    except (*ZIP_ERRORS, RuntimeError) as error:
        raise build_damaged_error("document") from error


def _detect_ole_type(path: Path) -> str:
    try:
        with olefile.OleFileIO(str(path)) as storage:
            streams = [stream for stream in (*_OLE_STREAMS, "EncryptedPackage") if storage.exists(stream)]
            is_truncated = any(storage.nb_sect <= sector <= olefile.MAXREGSECT for sector in storage.fat)
    except (OSError, ValueError, IndexError, struct.error) as error:
        raise build_damaged_error("Office or Outlook file") from error
    if is_truncated:  # LibreOffice would convert the remaining part without an error
        raise build_damaged_error("Office or Outlook file", "truncated")
    if "EncryptedPackage" in streams:
        raise build_encrypted_office_error()
    if not streams:
        raise build_unsupported_error("a Microsoft file other than Word, Excel, PowerPoint or Outlook")
    return _OLE_STREAMS[streams[0]]
