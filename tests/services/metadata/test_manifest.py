import pytest

from folioscope.domain.errors import InvalidRequestError
from folioscope.schemas.metadata import ManifestOptions
from folioscope.services.metadata.document_names import DocumentNameIndex
from folioscope.services.metadata.manifest import parse_manifest

EXPECTED = {
    "a.pdf": {"owner": "Müller, Zoë", "amount": 1234.5, "signed": "2026-01-31", "draft": True},
    "b.pdf": {"amount": 7, "signed": "2026-02-03", "draft": False},
}
US_CSV = (
    'name,owner,amount,signed,draft\r\na.pdf,"Müller, Zoë","1,234.50",1/31/2026,TRUE\r\nb.pdf,,7,2/3/2026,FALSE\r\n'
)
GERMAN_CSV = "Datei;owner;amount;signed;draft\na.pdf;Müller, Zoë;1.234,50;31.01.2026;WAHR\nb.pdf;;7;03.02.2026;FALSCH"
TABS = (
    "owner\tFile Name\tamount\tsigned\tdraft\nMüller, Zoë\ta.pdf\t1234.5\t31-Jan-26\ttrue\n\tb.pdf\t7\t2026/2/3\tfalse"
)


def parse_rows(content, text_keys=(), **options):
    content = content.encode() if isinstance(content, str) else content
    return {row.name: row.metadata for row in parse_manifest(content, text_keys, ManifestOptions(**options)).rows}


def parse_column(*cells, **options):
    rows = parse_rows("name;key\n" + "".join(f"{index};{cell}\n" for index, cell in enumerate(cells)), **options)
    return [metadata.get("key") for metadata in rows.values()]


@pytest.mark.parametrize(
    "content",
    [
        US_CSV.encode("utf-8-sig"),
        US_CSV.encode("cp1252"),
        US_CSV.replace("\r\n", "\r"),
        "Contracts,,,,,\r\nPrepared by,Legal,,,,\r\n,,,,,\r\n" + US_CSV.replace("\r\n", ",,\r\n") + ",,,,,\r\n",
        GERMAN_CSV,
        "sep=;\r\n" + GERMAN_CSV,
        "\n".join(f";{line}" for line in GERMAN_CSV.splitlines()),
        TABS.encode("utf-16"),
    ],
)
def test_spreadsheet_exports_give_the_same_metadata(content):
    assert parse_rows(content) == EXPECTED


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["2025", "n/a", ""], {}, [2025, None, None]),
        (["007", "12"], {}, ["007", "12"]),
        (['="007"'], {}, ["007"]),
        (["A12", "12", "-"], {}, ["A12", "12", "-"]),
        (["1234567890123456789"], {}, ["1234567890123456789"]),
        (["12"], {"text_keys": ["key"]}, ["12"]),
        (["1.234", "-0,5"], {}, [1234, -0.5]),
        (["1.234"], {"decimal_separator": "point"}, [1.234]),
        (["$1,234.50", "($7.00)", "-$2", "#DIV/0!"], {}, [1234.5, -7, -2, None]),
        (["1\u00a0234,50 €", "\uff11\uff12"], {}, [1234.5, 12]),
        (["$5", "€5"], {}, ["$5", "€5"]),
        (["1'234.5"], {}, [1234.5]),
        (["01/02/2026", "13/02/26"], {}, ["2026-02-01", "2026-02-13"]),
        (["01/02/2026 3:04 PM"], {"date_order": "mdy"}, ["2026-01-02T15:04:00"]),
        (["March 3, 2026", "2026-03-04 10:00"], {}, ["2026-03-03", "2026-03-04T10:00:00"]),
        (["1.2.10"], {}, ["1.2.10"]),
        (["2026-13-01"], {}, ["2026-13-01"]),
        (["10 Mon 20"], {}, ["10 Mon 20"]),
    ],
)
def test_column_types(cells, options, expected):
    assert parse_column(*cells, **options) == expected


def test_legacy_code_page_is_detected_or_declared():
    assert parse_rows("name,city\na,Москва и область".encode("cp1251")) == {"a": {"city": "Москва и область"}}
    assert parse_rows("name,city\na,東京".encode("cp932"), encoding="cp932") == {"a": {"city": "東京"}}


def test_other_columns_resolve_an_ambiguous_format():
    rows = parse_rows("name;start;end;fee;rate\na;01/02/2026;30/06/2026;1.500;0,5")
    assert rows["a"] == {"start": "2026-02-01", "end": "2026-06-30", "fee": 1500, "rate": 0.5}


def test_repeated_column_is_a_list_and_the_file_column_wins_over_name():
    rows = parse_rows("name,file,tag,tag\nLease,a.pdf,x,y\nLoan,b.pdf,,z")
    assert rows == {"a.pdf": {"name": "Lease", "tag": ["x", "y"]}, "b.pdf": {"name": "Loan", "tag": ["z"]}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name;day\n\na;01/02/2026", "Row 3: `01/02/2026` can mean 2026-02-01 or 2026-01-02. Set `date_order`"),
        ("name;fee\na;1.234", "Row 2: `1.234` can mean 1.234 or 1234"),
        ("name,owner\na,Smith, John", "Row 2: Column 3 has a value but no header"),
        ('name,owner\na,"Smith\nb,Jones', "Row 2: This is not CSV"),
        (f"name,note\na,{'x' * 501}", "Row 2: `note`: String should have at most 500"),
        ("name,sync.path\na,b", "reserved"),
        ("name\na.pdf", "no header"),
        ("", "no header"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_invalid_manifest_is_rejected_with_its_cause(content, message):
    with pytest.raises(InvalidRequestError, match=message):
        parse_rows(content)


@pytest.mark.parametrize(
    ("name", "expected_ids"),
    [
        ("doc_2", ["doc_2"]),
        ("2025/report.pdf", ["doc_1"]),
        ("C:\\Shared\\2026\\REPORT.PDF", ["doc_2"]),
        ("report.pdf", ["doc_1", "doc_2"]),
        ("2024/report.pdf", []),
        ("lease.pdf", ["doc_3"]),
        ("Lease", ["doc_3"]),
        ("lease.docx", []),
        ("", []),
    ],
)
def test_names_match_by_path(name, expected_ids):
    index = DocumentNameIndex({"doc_1": "2025/report.pdf", "doc_2": "2026/report.pdf", "doc_3": "legal/Lease.pdf"})
    assert index.find_ids(name) == expected_ids
