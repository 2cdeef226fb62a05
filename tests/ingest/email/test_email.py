import base64

import compressed_rtf
import pytest

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest.containers import identify_container
from folioscope.ingest.detection import EMAIL, OUTLOOK
from folioscope.ingest.email import mime
from folioscope.ingest.email.outlook import read_message
from folioscope.ingest.email.rendering import parse_email
from folioscope.ingest.reporting import collect_report
from folioscope.ingest.text.blocks import ImageBlock, TextTable, get_cell_text
from tests.files import encode_image_file, make_image
from tests.ingest.email.messages import make_compound_file, make_message, make_outlook_storage
from tests.ingest.pages import write_file

PNG = encode_image_file(make_image("Site plan").crop((80, 110, 280, 190)).convert("1"))


def describe_block(block):
    if isinstance(block, TextTable):
        return "; ".join("|".join(map(get_cell_text, row)) for row in block.rows)
    return "(image)" if isinstance(block, ImageBlock) else "".join(span.text for span in block.spans).strip()


@pytest.fixture
def read_lines(tmp_path):
    def read(content, encoding=None):
        path = write_file(tmp_path, content)
        return list(map(describe_block, parse_email(path, identify_container(path, "mail.eml", 10**9), encoding)))

    return read


def list_attachments(directory, content, media_type):
    parts = mime.split_message(read_message(write_file(directory, content), media_type))
    return {mime.get_file_name(part): mime.get_content(part) for part in parts.attachments}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"Subject: =?iso-8859-1?Q?Gr=FC=DFe?=\r\n =?utf-8?B?4oKs?=\r\n\r\nHi", ["Grüße€", "Hi"]),
        ("Subject: Grüße\nTo: Jörg <j@example.com>\n\nHi".encode(), ["Grüße", "To: Jörg <j@example.com>", "Hi"]),
        (b"Date: someday\nFrom: <<broken@\n\nHi", ["From: <<broken@", "Date: someday", "Hi"]),
        (b"Content-Type: text/plain; charset=iso-8859-1\n\n930 \x80", ["930 €"]),
        ("Content-Type: text/plain; charset=us-ascii\n\nGrüße".encode(), ["Grüße"]),
        ("Content-Type: text/plain; charset=x-unknown\n\nGrüße".encode(), ["Grüße"]),
        (b"Content-Type: text/plain; charset=iso-2022-jp\n\n" + "緑茶".encode("iso2022_jp"), ["緑茶"]),
        (b"Content-Type: text/plain; format=flowed; delsp=yes\n\n4,8 \n17  \npallets\nEnd", ["4,817 pallets\nEnd"]),
        (b"Content-Type: text/html\nContent-Transfer-Encoding: base64\n\nPHA+SGk=", ["Hi"]),
        (b"Content-Type: multipart/mixed; boundary=absent\n\nHi", ["Hi"]),
    ],
)
def test_headers_and_body_are_decoded(read_lines, content, expected):
    assert read_lines(content) == expected


def test_a_declared_encoding_overrides_the_charset(read_lines):
    assert read_lines(b"Content-Type: text/plain; charset=latin1\n\n\xa3\xf3d\x9f", "cp1250") == ["Łódź"]


def test_the_html_alternative_is_shown_with_its_images_and_other_parts_are_attachments(read_lines, tmp_path):
    message = make_message(body="Plain version")
    message.add_alternative('<p>Rich version</p><img src="cid:plan@example.com">', subtype="html")
    message.get_payload()[1].add_related(PNG, "image", "png", cid="<plan@example.com>", filename="plan.png")
    message.add_attachment(PNG, "image", "png", filename="Straße.png", disposition="inline")
    message.add_attachment("Notes", filename="notes.txt")
    message.add_attachment(make_message("Earlier", attachments={"old.pdf": b"%PDF-"}))
    message.add_attachment(b"0", "application", "pkcs7-signature", filename="smime.p7s")
    assert read_lines(message.as_bytes()) == [
        "Gravel delivery",
        "From: office@example.com",
        "Attachments: Straße.png, notes.txt, Earlier.eml",
        "Rich version",
        "(image)",
    ]
    attachments = list_attachments(tmp_path, message.as_bytes(), EMAIL)
    assert attachments["Straße.png"] == PNG
    assert list_attachments(tmp_path, attachments["Earlier.eml"], EMAIL) == {"old.pdf": b"%PDF-"}


def test_an_attached_message_in_base64_is_decoded(tmp_path):
    inner = make_message("Earlier").as_bytes()
    outer = b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n" + base64.encodebytes(inner)
    assert list_attachments(tmp_path, outer, EMAIL) == {"Earlier.eml": inner}


def test_a_truncated_message_has_a_warning_and_an_encrypted_one_is_rejected(read_lines):
    with collect_report() as report:
        read_lines(make_message(attachments={"a.bin": bytes(900)}).as_bytes()[:-400])
    assert [warning.code for warning in report.warnings] == ["message_truncated"]
    with pytest.raises(UnreadableFileError, match="encrypted"):
        read_lines(b"Subject: Hi\nContent-Type: application/pkcs7-mime; name=smime.p7m\n\nMIAG")


def test_an_outlook_message_has_headers_body_and_attachments(read_lines, tmp_path):
    embedded = make_outlook_storage({0x0037: "Earlier", 0x1000: "Old text"}, header_bytes=24)
    storage = make_outlook_storage(
        {0x0037: "Grüße", 0x0C1A: "Office", 0x0C1F: "/O=EXCHANGE", 0x0039: 134_170_026_000_000_000}
        | {0x1000: "Plain", 0x1013: '<p>Łódź<img src="cid:plan">'.encode("cp1250"), 0x3FDE: 1250},
        recipients=[{0x0C15: 1, 0x3001: "Yard", 0x39FE: "yard@example.org"}, {0x0C15: 2, 0x3003: "b@example.org"}],
        attachments=[
            {0x3707: "Preise ä.csv", 0x3701: b"a,b"},
            {0x3707: "plan.png", 0x3701: PNG, 0x3712: "plan"},
            {0x3701: embedded},
            {0x3707: "linked.docx"},
        ],
    )
    content = make_compound_file(storage)
    with collect_report() as report:
        assert read_lines(content) == [
            "Grüße",
            "From: Office",
            "To: Yard <yard@example.org>",
            "Cc: b@example.org",
            "Date: Tue, 03 Mar 2026 09:10:00 +0000",
            "Attachments: Preise ä.csv, Earlier.eml",
            "Łódź",
            "(image)",
        ]
    assert ["linked.docx" in warning.message for warning in report.warnings] == [True]
    attachments = list_attachments(tmp_path, content, OUTLOOK)
    assert attachments == list_attachments(tmp_path, content, OUTLOOK)
    assert (attachments["Preise ä.csv"], read_lines(attachments["Earlier.eml"])) == (b"a,b", ["Earlier", "Old text"])


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ({0x1000: bytearray("Отчёт\0".encode("cp1251")), 0x3FFD: 1251}, "Отчёт"),
        ({0x1009: rb"{\rtf1\ansi\ansicpg1252 Costs 930 \'80\par}"}, "Costs 930 €"),
        (
            {
                0x1000: "Plain",
                0x1009: rb"{\rtf1\ansi\ansicpg1252\fromhtml1{\fonttbl{\f0 Arial;}{\f1\fcharset204 Arial;}}"
                rb"{\*\htmltag1 <table><tr><th>}\htmlrtf {\b skipped\htmlrtf0 Gr\'fc\u223?e\htmlrtf }\htmlrtf0 "
                rb"{\*\htmltag1 <th>}\htmlrtf {\f1\htmlrtf0 \'c4\'e0\htmlrtf }\htmlrtf0 {\*\mhtmltag1 x}}",
            },
            "Grüße|Да",
        ),
    ],
    ids=["code-page", "rtf", "html-in-rtf"],
)
def test_each_outlook_body_format_is_read(read_lines, properties, expected):
    properties = {key: compressed_rtf.compress(value) if key == 0x1009 else value for key, value in properties.items()}
    assert read_lines(make_compound_file(make_outlook_storage(properties))) == [expected]
