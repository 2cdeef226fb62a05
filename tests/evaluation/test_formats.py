import json
from pathlib import Path

import pytest
from PIL import Image, ImageSequence

from folioscope.domain.errors import InvalidRequestError
from folioscope.evaluation.datasets.decks import merge_decks
from folioscope.evaluation.datasets.formats import load_questions
from folioscope.evaluation.datasets.questions import GoldSource, Question, sample_questions

EXAMPLES = Path(__file__).parents[2] / "examples"
HEADER = "question,answer,document,pages\n"
EXPECTED = (
    Question(question="How much, in all?", answer="1.50", sources=[GoldSource(document="café.pdf", pages=[2, 3])]),
    Question(question="Who?", answer=None, sources=[GoldSource(document="café.pdf")]),
)


@pytest.fixture
def load_content(tmp_path):
    def write_and_load(content, name="questions.csv"):
        text = json.dumps(content) if isinstance(content, list | dict) else content
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return load_questions(tmp_path / name)

    return write_and_load


@pytest.mark.parametrize(
    "text",
    [
        HEADER + '"How much, in all?",1.50,café.pdf,"2, 3"\nWho?,Not answerable,café.pdf,\n',
        "\ufeffsep=;\r\nOur questions;;\r\n\r\nFile name;Question ;Expected Answer;Page(s);Notes\r\n"
        "café.pdf;How much, in all?;1.50;pp. 2\u20133;x\r\n;;;;\r\ncafe\u0301.pdf;Who?;N/A;-\r\n",
        "question\tanswer\tdocument\tpages\nHow much, in all?\t1.50\tcafé.pdf\t3.0 and 2\nWho?\t\tcafé.pdf",
        "```csv\n" + HEADER + '"How much, in all?", 1.50, café.pdf, "[2, 3]"\n' + HEADER + "Who?,,café.pdf,\n```\n",
        '{"question": "How much, in all?", "answer": 1.50, "document": "café.pdf", "pages": [2, 3], "by": 1}\n\n'
        '{"question": "Who?", "answer": null, "document": "café.pdf", "pages": []}',
    ],
)
def test_csv_and_jsonl_variants_give_the_same_questions(load_content, text):
    assert load_content(text).questions == EXPECTED


def test_gold_pages_may_span_several_documents(load_content):
    sources = [{"document": "a.pdf", "pages": [1]}, {"document": "b.pdf", "pages": [4, 5]}]
    [question] = load_content({"question": "Which?", "answer": ["x", 2], "sources": sources}).questions
    assert question.answer == ("x", "2")
    assert question.sources == (GoldSource(document="a.pdf", pages=[1]), GoldSource(document="b.pdf", pages=[4, 5]))
    assert load_content(question.model_dump_json()).questions == (question,)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "No row names the columns"),
        (HEADER, "contains no questions"),
        ((HEADER + "Café?,1,a.pdf,1").encode("cp1252"), "not UTF-8"),
        (HEADER.encode("utf-16-le"), "NUL bytes"),
        (HEADER + "How much?,412,000,a.pdf,1", "line 2: There are 5 cells under 4 columns"),
        (HEADER + 'Who?,"Ann,a.pdf,1\nWhen?,May,a.pdf,1', "line 2: This is not CSV"),
        (HEADER + "Who?,Ann,a.pdf,1\nExported on Monday", "line 3: The line has only one cell"),
        (HEADER + "Who?,Ann,a.pdf,2-Mar", 'line 2: The pages "2-Mar" cannot be read'),
        (HEADER + "Who?,Ann,a.pdf,1-999999999", "cannot be read"),
        (HEADER + "Who?,,a.pdf,1", "gold pages but no answer"),
        (HEADER + "Who?,Ann,,1", "no `document`"),
        (HEADER + "x" * 4001 + ",Ann,,", "at most 4000 characters"),
        ("question,answer,Answer\nWho?,a,b", "Two columns are named `answer`"),
        ('{"question": "Who?", "answer": "Ann"}\n{"question": "When?"}', "line 2: The field `answer` is missing"),
        ('{"question": "Who?", "answer": "Ann"}\n{"question": ', "line 2: This is not JSON"),
        ('{"question": "Who?", "answer": "\\ud83d"}', "surrogate"),
        ('{"question": "Who?", "answer": "Ann", "sources": "a.pdf"}', "`sources` must be a list"),
        ('["Who?"]', "item 1: This is not a JSON object"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_invalid_file_error_names_the_location_and_cause(load_content, content, message):
    with pytest.raises(InvalidRequestError, match=message):
        load_content(content)


def test_ambiguous_lines_produce_notes(load_content):
    thousands, blank, duplicate = load_content("question;answer\nHow much?;412.000\nWho?;\nWhen?;May\nWhen?;May").notes
    assert "line 2: 412.000 is read with a decimal point" in thousands
    assert "line 3 gives no answer" in blank
    assert "1 left out" in duplicate


def test_mmlongbench_list_literals_are_parsed(load_content):
    rows = [
        {
            "doc_id": "a.pdf",
            "question": f"{answer_format}?",
            "answer": answer,
            "evidence_pages": pages,
            "answer_format": answer_format,
        }
        for answer_format, answer, pages in [("List", "['red', 4]", "[0, 5]"), ("None", "Not answerable", "[]")]
    ]
    question_set = load_content(rows, "samples.json")
    assert question_set.format == "MMLongBench-Doc"
    assert [(q.answer, q.sources[0].pages) for q in question_set.questions] == [(("red", "4"), (0, 5)), (None, ())]


def test_vidoseek_gold_pages_are_read_from_meta_info(load_content):
    meta = {"file_name": "a.pdf", "reference_page": [10, 11], "source_type": "text", "query_type": "multi_hop"}
    question_set = load_content(
        {"examples": [{"uid": "a_1", "query": "How hot?", "reference_answer": "90 C", "meta_info": meta}]}
    )
    sources = [GoldSource(document="a.pdf", pages=[10, 11])]
    assert question_set.format == "ViDoSeek"
    assert question_set.questions == (Question(question="How hot?", answer="90 C", sources=sources),)


def read_gray_levels(path):
    with Image.open(path) as deck:
        return [round(page.convert("L").getpixel((5, 5)), -1) for page in ImageSequence.Iterator(deck)]


def test_slides_keep_their_page_numbers(tmp_path):
    for deck, names in {
        "incomplete": ["s-1-1024.jpg", "s-3-1024.jpg"],
        "renamed": ["page_2.png", "page_10.png"],
    }.items():
        (tmp_path / deck).mkdir()
        for gray_level, name in zip((50, 150), names, strict=True):
            Image.new("L", (64, 48), gray_level).save(tmp_path / deck / name)
    published = ["s-1-1024.jpg", "s-2-1024.jpg", "s-3-1024.jpg"]

    [note] = merge_decks({"incomplete": published, "renamed": published[:2]}, tmp_path, tmp_path)
    assert "incomplete lacks slides 2" in note
    assert (read_gray_levels(tmp_path / "incomplete.tiff"), read_gray_levels(tmp_path / "renamed.tiff")) == (
        [50, 260, 150],
        [50, 150],
    )
    with pytest.raises(InvalidRequestError, match="2 images for 3 slides"):
        merge_decks({"renamed": published}, tmp_path, tmp_path)


def test_sample_is_seeded_proportional_and_grows_with_the_limit():
    questions = [Question(question=f"Q{n}?", answer="a" if n < 80 else None) for n in range(100)]
    selected = sample_questions(questions, 20, seed=0)
    assert [question.answerable for question in selected] == [True] * 20 + [False] * 5
    assert (
        set(selected)
        == set(sample_questions(questions[::-1], 20, seed=0))
        != set(sample_questions(questions, 20, seed=1))
    )
    assert set(selected) < set(sample_questions(questions, 40, seed=0))
    assert sample_questions(questions, 500, seed=0) == questions


def test_example_questions_refer_to_the_example_documents():
    question_set = load_questions(EXAMPLES / "questions.csv")
    document_names = {source.document for question in question_set.questions for source in question.sources}
    assert document_names == {path.name for path in (EXAMPLES / "documents").iterdir()}
    assert (sum(not question.answerable for question in question_set.questions), question_set.notes) == (2, ())
