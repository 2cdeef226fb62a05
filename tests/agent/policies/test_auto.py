import threading
from types import SimpleNamespace

import pytest

from folioscope.agent.loop import run_episode
from folioscope.agent.options import RunOptions
from folioscope.agent.replay import find_first_difference
from folioscope.domain.readers import AnswerSpan, PromptConfig, TrainingCard
from tests.agent.scripted import (
    ScriptedCorpus,
    ScriptedResponder,
    make_confirmation,
    make_quoted_claim,
    make_reading,
    make_request,
    run_policy,
)
from tests.fakes import FunctionReader, get_prompt_text, get_schema_keys

PAGES = ["Sales in 2024 were 1,200 crates.", "Sales in 2025 were 1,500 crates.", "Audit: 2025 sales were 1,480 crates."]
FILLER = [f"Notice {name} concerns the canteen." for name in "ABCDEFGH"]
QUESTION = "How much did the firm move last year?"
UNBOUND_TEXT = "Last year the firm moved 1,500 crates."
MOVED = make_reading("1,500 crates", make_quoted_claim(UNBOUND_TEXT, "1,500", 2, PAGES[1]))
ABSENT, NONE_USEFUL = make_reading("", note="No page gives a volume."), {"useful": []}


@pytest.fixture
def corpus(tmp_path):
    return ScriptedCorpus(tmp_path, PAGES[:2])


@pytest.fixture
def long_corpus(tmp_path):
    return ScriptedCorpus(tmp_path, [*FILLER, PAGES[1]])


def list_purposes(trajectory):
    return [event.purpose for event in trajectory.events if event.kind == "ask"]


def test_bound_lookup_takes_one_call_and_cites_the_value(corpus):
    script = ScriptedResponder(make_reading("1,500 crates", make_quoted_claim(PAGES[1], "1,500", 1)))
    trajectory = run_policy("auto", "How many crates were the sales in 2025?", corpus, script)
    [citation] = trajectory.conclusion.citations
    assert (trajectory.conclusion.status, list_purposes(trajectory)) == ("answered", ["answer"])
    assert (citation.source.page, citation.quote, citation.value_box is not None) == (2, PAGES[1], True)
    assert "Document 1: pages.pdf, 2 pages" in script.texts[0]


def test_claim_with_other_words_than_the_bound_question_is_checked(tmp_path):
    line = "The harbour ferry carried 3,208 bicycles."
    reading = make_reading("3,208", make_quoted_claim(line.replace("carried", "lost"), "3,208", 1, line))
    script, corpus = (
        ScriptedResponder(reading, make_confirmation("3,208", holds=False)),
        ScriptedCorpus(tmp_path, [line]),
    )
    question = "How many bicycles did the harbour ferry carry?"
    assert run_policy("auto", question, corpus, script, max_turns=1).conclusion.status == "uncertain"


def test_unbound_claim_is_checked_with_its_value_masked(corpus):
    script = ScriptedResponder(MOVED, make_confirmation("1500"))
    trajectory = run_policy("auto", QUESTION, corpus, script)
    assert (trajectory.conclusion.status, trajectory.conclusion.chain) == ("answered", (2,))
    assert "1. Last year the firm moved ____ crates." in script.texts[1]


@pytest.mark.parametrize(
    "check", [make_confirmation("1,200"), make_confirmation(""), make_confirmation("1,500", holds=False)]
)
def test_failed_claim_is_named_and_the_retry_is_told(corpus, check):
    script = ScriptedResponder(MOVED, check, MOVED)
    conclusion = run_policy("auto", QUESTION, corpus, script).conclusion
    assert (conclusion.status, conclusion.claims[0].verdict) == ("uncertain", "unsupported")
    assert f'Claim 1, "{UNBOUND_TEXT}", is not confirmed for the value "1,500".' in conclusion.reason
    assert conclusion.reason in script.texts[2]


def test_first_reading_is_kept_if_further_search_finds_nothing(long_corpus):
    first = make_reading("Notice A", make_quoted_claim("The volume is in Notice A.", "Notice A", 1, FILLER[0]))
    script = ScriptedResponder(first, make_confirmation(""), ABSENT, NONE_USEFUL, NONE_USEFUL)
    conclusion = run_policy("auto", QUESTION, long_corpus, script).conclusion
    assert (conclusion.status, conclusion.answer) == ("uncertain", "Notice A")


def test_candidates_are_screened_before_not_found(long_corpus):
    trajectory = run_policy("auto", QUESTION, long_corpus, ScriptedResponder(ABSENT, NONE_USEFUL, NONE_USEFUL))
    conclusion = trajectory.conclusion
    assert (conclusion.status, list_purposes(trajectory)) == ("not_found", ["answer", "screen", "screen"])
    assert conclusion.reason.endswith("No page gives a volume.")
    assert conclusion.coverage.model_dump() == {"pages_in_scope": 9, "pages_examined": 9}


def test_answer_is_read_from_the_page_that_passes_screening(long_corpus):
    passed = {"useful": [{"entry": 1, "note": "crates", "rating": 3}]}
    reading = make_reading("1,500 crates", make_quoted_claim(PAGES[1], "1,500", 5))
    script = ScriptedResponder(ABSENT, NONE_USEFUL, passed, reading)
    conclusion = run_policy("auto", QUESTION, long_corpus, script).conclusion
    assert (conclusion.status, conclusion.citations[0].source.page, len(script.images[3])) == ("answered", 9, 1)
    assert "You read page 1, page 2, page 3, page 4. No page gives a volume." in script.texts[3]


def test_false_premise_with_evidence_ends_the_run(long_corpus):
    claim = make_quoted_claim(FILLER[0], "canteen", 1)
    reading = make_reading("", claim, outcome="false_premise", note="Notice A is about the canteen.")
    conclusion = run_policy(
        "auto", "Which lorry does Notice A name?", long_corpus, ScriptedResponder(reading)
    ).conclusion
    assert (conclusion.status, conclusion.answer) == ("not_found", None)
    assert conclusion.reason == "The question's premise does not hold. Notice A is about the canteen."


@pytest.mark.parametrize("reading", [make_request("open", pages=[9, 40]), make_request("find", text="1,500 CRATES")])
def test_reader_gets_the_page_that_it_opens_or_finds(long_corpus, reading):
    script = ScriptedResponder(reading, make_reading("1,500 crates", make_quoted_claim(PAGES[1], "1,500", 5)))
    conclusion = run_policy("auto", QUESTION, long_corpus, script).conclusion
    assert (conclusion.status, conclusion.citations[0].source.page) == ("answered", 9)
    assert "[40] do not exist" in script.texts[1] or '"1,500 CRATES" is on 1 pages. page 9' in script.texts[1]


def test_thumbnails_and_zoom_are_shown_and_a_visual_claim_is_read_again(long_corpus):
    claim = make_quoted_claim("The notice is printed in black.", "black", 5, "") | {"box": [10, 10, 200, 60]}
    script = ScriptedResponder(
        make_reading(
            "",
            outcome="more",
            requests=[{"action": "thumbnails"}, {"action": "zoom", "pages": [1], "box": [40, 40, 400, 140]}],
        ),
        make_reading("Black", claim),
        make_confirmation("black"),
    )
    trajectory = run_policy("auto", "What colour is the first notice?", long_corpus, script)
    [grid] = [event.view for event in trajectory.events if event.kind == "view" and event.view.thumbnail_pages]
    [citation] = trajectory.conclusion.citations
    assert (grid.thumbnail_pages, len(script.images[1])) == (tuple(range(1, 10)), 3)
    assert (trajectory.conclusion.status, citation.quote, citation.box.area < 0.05) == ("answered", None, True)


def test_count_is_not_located_in_a_footer_code(tmp_path):
    corpus = ScriptedCorpus(tmp_path, ["A drawing of gears.\n5-013-731"])
    reading = make_reading("5", make_quoted_claim("The gear has 5 teeth.", "5", 1, "A drawing of gears."))
    conclusion = run_policy(
        "auto", "What is the gear's tooth number?", corpus, ScriptedResponder(reading, make_confirmation("five"))
    ).conclusion
    assert (conclusion.status, conclusion.citations[0].quote) == ("answered", None)


def test_quote_selects_the_occurrence(tmp_path):
    lines = ["The north gate opens at 9.", "The south gate closes at 9."]
    reading = make_reading("9", make_quoted_claim("The entrance shuts at 9.", "9", 1, lines[1]))
    script = ScriptedResponder(reading, make_confirmation("9"))
    conclusion = run_policy(
        "auto", "When does the north side shut?", ScriptedCorpus(tmp_path, ["\n".join(lines)]), script
    ).conclusion
    assert conclusion.citations[0].quote == lines[1]


def test_several_calculations_and_a_table(corpus):
    calculations = [
        {"name": "increase", "expression": "c2 - c1", "unit": "crates"},
        {"name": "growth", "expression": "r1 / c1 * 100", "unit": "%", "decimals": 1},
    ]
    claims = make_quoted_claim(PAGES[0], "1,200", 1), make_quoted_claim(PAGES[1], "1,500", 2)
    table = [["Year", "Crates"], ["2024", "1,200"], ["2025", "1,500"]]
    reading = make_reading("Up {r1}, or {r2}%", *claims, calculations=calculations, table=table)
    conclusion = run_policy("auto", "How did it develop?", corpus, ScriptedResponder(reading)).conclusion
    assert (conclusion.status, conclusion.table.rows) == ("answered", (("2024", "1,200"), ("2025", "1,500")))
    assert conclusion.answer.startswith("Up 300 crates, or 25.0%\n\n| Year | Crates |")
    assert [(item.name, item.expression) for item in conclusion.calculations] == [
        ("increase", "1,500 - 1,200"),
        ("growth", "300 / 1,200 * 100"),
    ]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("Sales were 1,200 crates in 2024 [1]. They were 1,500 crates in 2025 [2].", None),
        ("Sales were 1,200 crates in 2024 [1]. They then rose because of the weather.", "has no citation mark"),
        ("Sales were 1,200 crates in 2024 [2]. They were 1,500 crates in 2025 [2].", "neither cited nor calculated"),
        ("Sales were 1,200 crates in 2024 [3].", "names no claim"),
    ],
)
def test_each_sentence_of_an_explanation_traces_to_its_marked_claims(corpus, answer, reason):
    reading = make_reading(answer, make_quoted_claim(PAGES[0], "1,200", 1), make_quoted_claim(PAGES[1], "1,500", 2))
    conclusion = run_policy("auto", "Summarise the sales.", corpus, ScriptedResponder(reading), max_turns=1).conclusion
    assert reason in conclusion.reason if reason else conclusion.status == "answered"


@pytest.mark.parametrize(
    ("line", "text", "value", "answer"),
    [
        ("Net result 2,310 (395)", "The firm made a net loss of 395.", "395", "A loss of 395"),
        (
            "The firm repurchased 2.2 million shares at a cost of $900.0 million.",
            "The firm spent $900.0 million on share repurchases.",
            "$900.0 million",
            "$900.0 million",
        ),
        ("Signed on 8 February 2021.", "The signature is dated 8 February 2021.", "8 February 2021", "2021-02-08"),
        ("Output 310, against 290 in 2023.", "Volume was 310, against 290 in 2023.", "310", "310 (290 in 2023)"),
        ("Revenue $53,437 million", "Turnover was $53,437 million.", "$53,437 million", "$53.4 billion, per pages.pdf"),
    ],
)
def test_right_answer_in_other_words_is_answered(tmp_path, line, text, value, answer):
    def respond(prompt, images):
        replies = {"readings": make_confirmation(value), "needs_sweep": {}}
        reading = make_reading(answer, make_quoted_claim(text, value, 1, line))
        return next((replies[key] for key in replies if key in get_schema_keys(prompt)), reading)

    conclusion = run_policy("auto", "What is it?", ScriptedCorpus(tmp_path, [line]), respond).conclusion
    assert (conclusion.status, conclusion.reason) == ("answered", None)


def test_open_part_is_searched_for_and_listed(long_corpus):
    reading = make_reading("canteen", make_quoted_claim(FILLER[0], "canteen", 1), unanswered=["the date of Notice A"])

    def respond(prompt, images):
        replies = {"readings": make_confirmation("canteen"), "needs_sweep": {}, "useful": NONE_USEFUL}
        return next((replies[key] for key in replies if key in get_schema_keys(prompt)), reading)

    trajectory = run_policy("auto", "What is Notice A about, and what is its date?", long_corpus, respond)
    assert (trajectory.conclusion.status, trajectory.conclusion.unanswered) == ("uncertain", ("the date of Notice A",))
    assert "the date of Notice A" in trajectory.queries


def test_conflicting_sources_are_both_cited(tmp_path):
    claims = make_quoted_claim(PAGES[1], "1,500", 1), make_quoted_claim(PAGES[2], "1,480", 2)
    script = ScriptedResponder(make_reading("1,500 or 1,480", *claims, outcome="conflict"))
    conclusion = run_policy("auto", QUESTION, ScriptedCorpus(tmp_path, PAGES[1:]), script).conclusion
    assert conclusion.status == "uncertain"
    assert [(c.verdict, c.citations[0].source.page) for c in conclusion.claims] == [("disputed", 1), ("disputed", 2)]


@pytest.mark.parametrize(
    ("extracted", "margin", "status"), [("1,500", 4, "answered"), ("2025", 4, "uncertain"), ("1,500", -2, "uncertain")]
)
def test_trained_small_reader_requires_text_reader_agreement(corpus, extracted, margin, status):
    def extract(question, passage):
        return AnswerSpan(start=passage.index(extracted), end=passage.index(extracted) + len(extracted), margin=margin)

    reader = FunctionReader(ScriptedResponder(MOVED, make_confirmation("1,500")), family="smolvlm")
    prompting = PromptConfig(policy="auto", family="smolvlm", style="agent", options={}, prompts_hash="")
    training = TrainingCard(base=reader.card.model, prompting=prompting, stages=())
    reader.card = reader.card.model_copy(update={"training": training})
    options = RunOptions(max_turns=1, parallel_calls=1)
    arguments = {"text_reader": SimpleNamespace(extract=extract), "corpus": corpus, "options": options}
    assert run_episode(QUESTION, "auto", reader=reader, **arguments).conclusion.status == status


def test_parallel_calls_are_recorded_in_page_order_and_replay(long_corpus):
    last_call_ended = threading.Event()

    def respond(prompt, images):
        if "useful" not in get_schema_keys(prompt):
            return ABSENT
        if "page 9" in get_prompt_text(prompt):
            last_call_ended.set()
        assert last_call_ended.wait(20), "the calls did not overlap"
        return NONE_USEFUL

    trajectory = run_policy("auto", QUESTION, long_corpus, respond, parallel_calls=8, pages_per_call=1)
    prompts = [get_prompt_text(event.prompt) for event in trajectory.events if event.kind == "ask"][1:]
    assert [f"page {number};" in text for number, text in enumerate(prompts, 5)] == [True] * 5
    images = {sha256: image.data for sha256, image in trajectory.images.items()}
    run = (QUESTION, "auto", RunOptions(pages_per_call=1), FunctionReader(None).card)
    assert find_first_difference(*run, trajectory.events, images, trajectory.conclusion) is None
