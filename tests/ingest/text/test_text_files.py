import pytest

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest.detection import CSV, MARKDOWN, TEXT
from folioscope.ingest.text import typesetting
from folioscope.ingest.text.fonts import load_fonts
from tests.ingest.pages import convert_to_page_texts

SCRIPT_SAMPLES = [
    "Le dépôt a expédié 2 846 théières.",
    "Склад отгрузил 417 ящиков.",
    "茶厂今年包装了7359箱乌龙茶。",
    "창고에서 상자를 출하했다",
    "המחסן שלח ארגזים",
    "شحن المستودع ثلاثة صناديق",
    "गोदाम ने किताबें भेजीं",
    "คลังสินค้าส่งกล่องน้ำ",
    "倉庫はりんごをトラックで出荷した。",
    "倉庫運送了烏龍茶。",
    "Η αποθήκη έστειλε κιβώτια.",  # noqa: RUF001
    "Kho đã gửi những thùng hàng.",
    "საწყობმა ყუთები გაგზავნა",
    "Պահեստը արկղեր ուղարկեց",
    "መጋዘኑ ሳጥኖችን ላከ",
    "انبار پنج جعبه چای گرفت",
    "گودام نے بڑے ڈبے بھیجے ہیں",
    "গুদাম বই পাঠাল",
    "கிடங்கு பெட்டிகளை அனுப்பியது",
]
TIBETAN = "བོད་ཡིག"  # which no packaged font has


@pytest.fixture(autouse=True)
def hide_system_fonts(monkeypatch):
    """Every result here must hold on a machine without fonts."""
    monkeypatch.setattr(typesetting, "load_fonts", lambda: load_fonts(include_system_fonts=False))


@pytest.fixture
def convert_to_lines(tmp_path):
    def convert(text, media_type, encoding="utf-8"):
        pages = convert_to_page_texts(tmp_path, text.encode(encoding), media_type)
        return [line for page in pages for line in page.splitlines()]

    return convert


@pytest.mark.parametrize("media_type", [TEXT, MARKDOWN])
@pytest.mark.parametrize("text", SCRIPT_SAMPLES, ids=range(len(SCRIPT_SAMPLES)))
@pytest.mark.parametrize("include_system_fonts", [False, True], ids=["packaged-fonts", "all-fonts"])
def test_every_script_round_trips(convert_to_lines, monkeypatch, text, media_type, include_system_fonts):
    monkeypatch.setattr(typesetting, "load_fonts", lambda: load_fonts(include_system_fonts))
    assert convert_to_lines(text, media_type) == [text]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_encodings_are_decoded(convert_to_lines, encoding):
    assert convert_to_lines("Café\tau lait\r\n4,817 €\r\n", TEXT, encoding) == ["Café au lait", "4,817 €"]


def test_vertical_tab_ends_a_line(convert_to_lines):
    assert convert_to_lines("Unit 12\v34 Mill Lane", TEXT) == ["Unit 12", "34 Mill Lane"]


def test_decimal_commas_are_not_detected_as_delimiters(convert_to_lines):
    rows = ["Date;Text;Amount", *["01.02.2024;Rent;1,50"] * 3, "Total;4,50", "VAT;0,50"]
    assert convert_to_lines("\n".join(rows), CSV) == [row.replace(";", " ") for row in rows]


def test_semicolons_inside_cells_are_not_detected_as_delimiters(convert_to_lines):
    assert convert_to_lines("name,sizes,stock\nShirt,38;40,12\nCoat,42;44,7", CSV)[1:] == [
        "Shirt 38;40 12",
        "Coat 42;44 7",
    ]


def test_tab_separates_words_and_emoji_does_not_change_the_encoding(convert_to_lines):
    assert convert_to_lines("a,b\nPêches\tmûres,\U0001f468\u200d\U0001f527", CSV)[1].startswith("Pêches mûres ")


@pytest.mark.parametrize("media_type", [TEXT, MARKDOWN, CSV])
def test_text_is_not_interpreted_as_typst_markup(convert_to_lines, media_type):
    text = '#panic() $x$ <b> @a -- ] "q" // =1+1'
    assert convert_to_lines(text, media_type) == [text]


def test_long_words_and_lines_do_not_overflow_the_page(convert_to_lines):
    text = " ".join(["W" * 300, *(f"word{n}" for n in range(900))])
    for media_type in (TEXT, MARKDOWN, CSV):
        assert "".join("".join(convert_to_lines(text, media_type)).split()) == text.replace(" ", "")


def test_long_text_keeps_every_line_across_batches(convert_to_lines, monkeypatch):
    monkeypatch.setattr(typesetting, "_BATCH_CHARS", 3000)
    log = [f"Entry {n}" for n in range(1200)]
    assert convert_to_lines("\n".join(log), TEXT) == log


def test_markdown_is_rendered(convert_to_lines):
    text = """# Title
Some **bold**, `code` and [a link](https://example.com/a)[^1].

3. third
   - inner ![chart](chart.png)

> quoted

| Fruit | Tonnes |
|---|--:|
| Pears | 417 |

```
x = 1
```

[^1]: Estimated
"""
    assert convert_to_lines(text, MARKDOWN) == [
        "Title",
        "Some bold, code and a link (https://example.com/a)[^1].",
        "3. third",
        "• inner chart",
        "quoted",
        "Fruit Tonnes",
        "Pears 417",
        "x = 1",
        "[^1]: Estimated",
    ]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_csv_repeats_its_header_and_keeps_rows_on_one_line(tmp_path, delimiter):
    header = ["Depot", *(f"Week{n}" for n in range(20))]
    rows = [[f"00{n}", *(f"{n},{week}" for week in range(20))] for n in range(60)]
    quote = '"' if delimiter == "," else ""
    text = "\n".join(delimiter.join(quote + cell + quote for cell in row) for row in [["Totals"], header, *rows])
    first, second = (page.splitlines() for page in convert_to_page_texts(tmp_path, text.encode(), CSV))
    assert first[:2] == ["Totals", " ".join(header)] == ["Totals", second[0]]
    assert first[2:] + second[1:] == [" ".join(row) for row in rows]


def test_narrow_and_wrapped_cells_stay_on_the_line_of_their_row(convert_to_lines):
    rows = [[f"item {n}", *"123456"] for n in range(40)] + [["a long label " * 9 + "ends", *"123456"]]
    assert set(convert_to_lines("\n".join(map(",".join, rows)), CSV)) == set(map(" ".join, rows))


@pytest.mark.parametrize(
    ("text", "media_type", "code"),
    [(" \n\n", TEXT, "empty_file"), ("wide," * 900, CSV, "too_many_columns"), (TIBETAN, TEXT, "font_missing")],
    ids=["blank", "wide", "no-font"],
)
def test_unrenderable_text_is_rejected_with_a_specific_code(convert_to_lines, text, media_type, code):
    with pytest.raises(UnreadableFileError) as raised:
        convert_to_lines(text, media_type)
    assert raised.value.code == code
