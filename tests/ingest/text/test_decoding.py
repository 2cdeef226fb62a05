import pytest

from folioscope.domain.errors import UnreadableFileError
from folioscope.ingest.reporting import collect_report
from folioscope.ingest.text.decoding import decode_text

PRICE_LIST = "Date,Description,Amount\n" + "".join(f"2026-03-{n:02},Office chairs,{{0}}{n * 37}\n" for n in range(1, 9))
SAMPLES = [
    ("cp1250", "Město;Zboží;Množství\nPlzeň;řepa červená;12\nÚstí;česnek;7\n"),
    ("cp1250", "Város;Termék\nGyőr;őszibarack és szőlő\nPécs;fűszerpaprika\n"),
    ("iso8859-2", "Sprzedaż wzrosła w październiku, a śnieg opóźnił dostawę mąki.\n"),
    ("cp1251", "Склад отгрузил 417 ящиков муки в январе.\n"),
    ("koi8-r", "Склад отгрузил 417 ящиков муки в январе.\n"),
    ("cp866", "Склад отгрузил 417 ящиков муки в январе.\n"),
    ("cp1253", "Η αποθήκη έστειλε τριάντα κιβώτια τον Μάρτιο.\n"),  # noqa: RUF001
    ("cp1254", "Depo şubatta kırk sandık çay gönderdi, yoğurt satışı arttı.\n"),  # noqa: RUF001
    ("cp1255", "המחסן שלח ארבעים ארגזים בחודש שעבר\n"),
    ("cp1256", "شحن المستودع ثلاثة صناديق في الشهر الماضي\n"),
    ("cp1257", "Sandėlis išsiuntė keturiasdešimt dėžių į Šiaulius.\n"),
    ("cp874", "คลังสินค้าส่งกล่องน้ำสี่สิบกล่องเมื่อเดือนที่แล้ว\n"),
    ("cp932", "倉庫はりんごをトラックで出荷した。①髙橋\n"),
    ("euc_jp", "倉庫はりんごをトラックで出荷した。\n"),
    ("gbk", "茶厂今年包装了7359箱乌龙茶。\n"),
    ("big5", "品名,數量\n烏龍茶,240\n鳳梨酥,65\n"),
    ("cp949", "창고에서 상자를 출하했다\n"),
    ("cp850", "Herr Müller wohnt in Köln und fährt täglich nach Düsseldorf.\n"),
    ("mac-roman", "Herr Müller wohnt in Köln und fährt täglich nach Düsseldorf.\n"),
    ("cp1252", PRICE_LIST.format("£")),
    ("cp1252", PRICE_LIST.format("€")),
    ("cp1252", "Berlin,12\n" * 30_000 + "Köln,3\n"),
    ("utf-8", "Berlin,12\n" * 30_000 + "Köln,3\n"),
    ("utf-16-le", "name,size\nKöln,3\n"),
]


@pytest.mark.parametrize(("encoding", "text"), SAMPLES, ids=[encoding for encoding, _ in SAMPLES])
def test_the_encoding_is_detected_and_reported(encoding, text):
    with collect_report() as report:
        assert decode_text(text.encode(encoding)) == text
    assert text.encode(encoding).decode(report.encoding) == text


def test_a_declared_encoding_overrides_detection_and_must_be_valid():
    assert decode_text(b"\xa3\xf3d\x9f", "cp1250") == "Łódź"
    with pytest.raises(UnreadableFileError, match=r"not valid utf-8.*`encoding`"):
        decode_text(b"\xa3\xf3d\x9f", "utf-8")
