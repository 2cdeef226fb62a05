import io
import os
import struct
import zipfile
import zlib

import psutil
import pytest
from msoffcrypto.format.ooxml import OOXMLFile
from PIL import Image

from folioscope.cli import doctor
from folioscope.ingest import detection
from tests.files import create_pdf, encode_image_file, make_image, make_pdf
from tests.ingest.office.files import (
    make_odf_members,
    make_presentation,
    make_word_document,
    make_zip,
    requires_libreoffice,
    serialize_document,
)
from tests.ingest.pages import FACT
from tests.service import run_service, wait_until

QUESTION = "How many pallets did the Harwick depot ship?"
COVER = "A cover with other words"


def make_tiff(*pages):
    first, *rest = (make_image(text).convert("1", dither=0) for text in pages)
    return encode_image_file(first, "TIFF", save_all=True, append_images=rest, compression="group4")


def encrypt_office_file(content):
    OOXMLFile(io.BytesIO(content)).encrypt("sesame", buffer := io.BytesIO())
    return buffer.getvalue()


def patch_entry_field(archive, offset, value):
    """Overwrite a field of the last entry in the archive's central directory."""
    start = archive.rindex(b"PK\x01\x02") + offset
    return archive[:start] + value + archive[start + len(value) :]


def ingest_archive(service, content, **form):
    accepted = service.upload(content, "box.zip", **form).raise_for_status().json()["documents"]
    documents = [service.wait_for_document(document["id"]) for document in accepted]
    return {document["name"]: document["error_code"] or document["status"] for document in documents}


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: make_pdf(COVER, FACT), id="pdf"),
        pytest.param(lambda: make_tiff(COVER, FACT), id="tiff"),
        pytest.param(lambda: f"{COVER}\f{FACT}".encode(), id="text"),
        pytest.param(
            lambda: serialize_document(make_word_document(COVER, FACT)), id="docx", marks=requires_libreoffice
        ),
        pytest.param(lambda: serialize_document(make_presentation(COVER, FACT)), id="pptx", marks=requires_libreoffice),
    ],
)
def test_a_citation_box_covers_its_quote_in_the_page_image(service, collection, make):
    content = make()
    document = service.ingest(content, "misnamed.jpg", collection=collection)
    [citation] = service.post("/ask", question=QUESTION, collection=collection)["claims"][0]["citations"]
    x0, y0, x1, y1 = citation["box"]
    assert (document["pages"], citation["page"]) == (2, 2)
    assert "4,817" in citation["quote"]
    assert 0 <= x0 < x1 <= 1
    assert 0 <= y0 < y1 <= 1

    page = Image.open(io.BytesIO(service.http.get(f"/documents/{document['id']}/pages/2/image").content))
    cited = page.crop((x0 * page.width - 9, y0 * page.height - 3, x1 * page.width + 9, y1 * page.height + 3))
    blank = Image.new("RGB", page.size, "white")
    blank.paste(cited, (20, 300))
    service.ingest(encode_image_file(blank), collection=f"{collection}-seen")
    assert "4,817" in service.search("pallets", collection=f"{collection}-seen")[0]["text"]
    assert service.http.get(citation["crop_url"]).is_success
    assert service.http.get(f"/documents/{document['id']}/original").content == content


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (lambda: encrypt_office_file(serialize_document(make_word_document(FACT))), "encrypted_file"),
        (
            lambda: make_zip({"mimetype": detection.ODT, "META-INF/manifest.xml": "<m:encryption-data/>"}),
            "encrypted_file",
        ),
        (lambda: serialize_document(make_word_document(FACT))[:9000], "damaged_file"),
        (lambda: make_zip({"mimetype": "application/epub+zip"}), "unsupported_format"),
        (lambda: make_zip({"folder/": "", ".DS_Store": "x"}), "empty_file"),
    ],
    ids=["locked-docx", "locked-odt", "cut-docx", "epub", "empty-zip"],
)
def test_an_invalid_container_gets_a_specific_error_code(service, collection, make, code):
    assert service.upload(make(), collection=collection).json()["code"] == code


def test_each_archive_member_becomes_a_document_or_reports_an_error(service, collection):
    nested_archive = make_zip({"two.txt": "Two", "three.zip": make_zip({"four.zip": make_zip({"lost.txt": "Lost"})})})
    members = {
        "Reports/été.pdf": make_pdf(FACT),
        "..\\..\\notes.md": "# Notes",
        "Reports/locked.pdf": make_pdf("Vault", password="sesame"),
        "Reports/other-lock.pdf": make_pdf("Vault", password="other"),
        "program.exe": bytes(range(256)),
        "empty.pdf": "",
        "inner.zip": nested_archive,
        "cut.zip": nested_archive[:60],
    }
    sidecars = ["__MACOSX/Reports/._été.pdf", "Reports/.DS_Store", "Thumbs.db", "desktop.ini", "~$memo.docx"]
    archive = make_zip(members | dict.fromkeys(sidecars, b"\x00\x05\x16\x07"))
    assert ingest_archive(service, archive, collection=collection, password="sesame", metadata='{"year": 2026}') == {
        "box.zip/Reports/été.pdf": "ready",
        "box.zip/../../notes.md": "ready",
        "box.zip/Reports/locked.pdf": "ready",
        "box.zip/Reports/other-lock.pdf": "password_required",
        "box.zip/program.exe": "unsupported_format",
        "box.zip/empty.pdf": "empty_file",
        "box.zip/inner.zip/two.txt": "ready",
        "box.zip/inner.zip/three.zip/four.zip": "archive_too_deep",
        "box.zip/cut.zip": "damaged_file",
    }
    hit = service.search(QUESTION, collection=collection, filter={"year": 2026})[0]
    assert service.http.get(f"/documents/{hit['document_id']}/original").content == members["Reports/été.pdf"]
    service.upload(archive, "box.zip", collection=collection).raise_for_status()
    assert len(service.get("/documents", collection=collection)["items"]) == 9


@pytest.mark.parametrize(
    ("offset", "value", "code"),
    [
        (8, b"\x01\x00", "password_required"),
        (10, b"\x09\x00", "unsupported_format"),
        (16, bytes(4), "damaged_file"),
        (24, struct.pack("<I", 10), "damaged_file"),
    ],
    ids=["locked", "deflate64", "checksum", "understated-size"],
)
def test_an_unextractable_member_does_not_fail_the_others(service, collection, offset, value, code):
    archive = patch_entry_field(make_zip({"good.txt": FACT, "bad.txt": FACT * 100}), offset, value)
    assert ingest_archive(service, archive, collection=collection) == {
        "box.zip/good.txt": "ready",
        "box.zip/bad.txt": code,
    }


def test_macos_names_without_the_utf8_flag_keep_their_accents(service, collection):
    archive = make_zip({"eXXt.txt": FACT}).replace(b"XX", "\u0301".encode())
    assert not zipfile.ZipFile(io.BytesIO(archive)).infolist()[0].flag_bits
    assert ingest_archive(service, archive, collection=collection) == {"box.zip/ét.txt": "ready"}


def test_the_unicode_path_field_overrides_a_code_page_name(service, collection):
    cp866_name, name = "Отчёт.txt".encode("cp866"), "Отчёт.txt".encode()
    entry, buffer = zipfile.ZipInfo("XXXXX.txt"), io.BytesIO()
    entry.extra = struct.pack("<HHHHBL", 0xCAFE, 0, 0x7075, 5 + len(name), 1, zlib.crc32(cp866_name)) + name
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(entry, FACT)
    content = buffer.getvalue().replace(b"XXXXX.txt", cp866_name)
    assert ingest_archive(service, content, collection=collection) == {"box.zip/Отчёт.txt": "ready"}


def test_an_archive_cannot_replace_a_document(service, collection):
    old = service.ingest(make_pdf("One"), collection=collection)
    assert service.upload(make_zip({"a.txt": "A"}), replaces=old["id"]).json()["code"] == "archive_cannot_replace"


def test_an_unnecessary_password_is_ignored(service, collection):
    pdf = create_pdf()
    pdf.set_encryption(owner_password="owner")
    pdf.add_page()
    assert service.ingest(bytes(pdf.output()), collection=collection, password="x")["status"] == "ready"


def test_archive_limits_apply_across_nested_archives_and_nothing_is_stored(tmp_path):
    with run_service(tmp_path, limits={"archive_members": 3, "archive_bytes": 100_000}) as service:
        half = make_zip({"a.txt": "a" * 60_000})
        for content, code in [
            (make_zip({"a.txt": "A", "b.zip": make_zip({"c.txt": "C", "d.txt": "D"})}), "too_many_members"),
            (make_zip({"a.txt": "a" * 60_000, "b.zip": half}), "archive_too_large"),
            (make_zip(make_odf_members(detection.ODT, " " * 200_000)), "archive_too_large"),
        ]:
            response = service.upload(content)
            assert (response.status_code, response.json()["code"]) == (413, code)
        assert service.get("/documents")["items"] == []


def test_missing_libreoffice_is_reported_with_an_install_hint(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    with run_service(tmp_path) as service:
        assert "apt-get install" in service.ingest(serialize_document(make_word_document(FACT)))["error"]
        assert service.ingest(FACT.encode())["status"] == "ready"
    check_result = doctor._check_libreoffice()
    assert (check_result.state, "apt-get install" in check_result.detail) == ("warning", True)


def get_running_process_name(process):
    """Return None if `process` has exited, which can happen between any two psutil calls."""
    try:
        return process.name() if process.is_running() and process.status() != psutil.STATUS_ZOMBIE else None
    except psutil.NoSuchProcess:
        return None


def test_a_hanging_conversion_is_killed_with_its_child_processes(tmp_path, monkeypatch):
    (executable := tmp_path / "office" / "program" / "soffice").parent.mkdir(parents=True)
    executable.write_text("#!/bin/sh\nsleep 600 &\nsleep 600\n")
    executable.chmod(0o755)
    monkeypatch.setenv("PATH", f"{executable.parent}{os.pathsep}{os.environ['PATH']}")

    def find_sleep_processes():
        processes = [
            child for child in psutil.Process().children(recursive=True) if get_running_process_name(child) == "sleep"
        ]
        return processes if len(processes) == 2 else None

    with run_service(tmp_path / "data", limits={"conversion_s": 3}, jobs={"ingest_slots": 1}) as service:
        service.ingest(make_pdf("Warms the renderer up"))
        document_id = service.submit_document(rb"{\rtf1 Letter}")
        sleep_processes = wait_until(find_sleep_processes)
        assert service.wait_for_document(document_id)["error_code"] == "conversion_timeout"
        wait_until(lambda: not any(map(get_running_process_name, sleep_processes)), 5)
