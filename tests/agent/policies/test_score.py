import numpy as np
import pytest

from folioscope.agent.structured_output import InvalidReplyError
from folioscope.domain.errors import ContextOverflowError, ServiceUnavailableError
from folioscope.domain.readers import Reply
from folioscope.imaging.images import decode_image
from tests.agent.scripted import (
    PAGE_SIZE,
    ScriptedCorpus,
    ScriptedResponder,
    list_decisions,
    make_claim,
    make_confirmation,
    run_policy,
)
from tests.fakes import get_prompt_text, get_schema_keys
from tests.files import create_pdf

QUESTION = "What deposit does the depot with the most staff ask for?"
PAGE_COLORS = {"canteen": (255, 220, 220), "terms": (220, 255, 220), "staff": (220, 220, 255)}
EMPTY_ANSWER = {"claims": [], "answer": ""}


def make_turn(observation="", *, relevant=False, action="search", **fields):
    return {"observation": observation, "relevant": relevant, "action": action, **fields}


@pytest.fixture
def corpus(tmp_path):
    """Each page has a distinct background color, so that a fake reader can identify it from the pixels."""
    pdf = create_pdf()
    for name, text, size in [
        ("canteen", "Soup is served from noon.", 14),
        ("terms", "The Eastgate depot asks a deposit of 740 euros.", 3),
        ("staff", "Eastgate has the most staff.", 14),
    ]:
        pdf.add_page()
        pdf.set_fill_color(*PAGE_COLORS[name])
        pdf.rect(0, 0, 600, 800, style="F")
        pdf.set_font_size(size)
        pdf.text(300, 700, text)
    return ScriptedCorpus(tmp_path, bytes(pdf.output()))


def identify_image(image):
    """Return the name of the page in `image` and the height of its text in pixels."""
    pixels = np.asarray(decode_image(image.data)).astype(int)
    name = min(PAGE_COLORS, key=lambda name: np.abs(pixels[0, 0] - PAGE_COLORS[name]).sum())
    return name, int((pixels.max(axis=2) < 170).any(axis=1).sum())


def test_two_page_question_rejects_zooms_evicts_and_reorders(corpus):
    shown, texts = [], []

    def respond(prompt, images):
        identified = [identify_image(image) for image in images]
        shown.append([name + "+" * (name == "terms" and height >= 12) for name, height in identified])
        texts.append(get_prompt_text(prompt))
        if "relevant" in get_schema_keys(prompt):
            width, height = images[-1].size
            fine_print = [round(0.49 * width), round(0.865 * height), round(0.62 * width), round(0.88 * height)]
            return {
                "canteen": make_turn("A lunch menu."),
                "terms": make_turn("Print too small to read.", action="zoom", box=fine_print),
                "terms+": make_turn("Eastgate asks 740 euros.", relevant=True, query="staff by depot"),
                "staff": make_turn("Eastgate is the largest.", relevant=True, action="consolidate"),
            }[shown[-1][-1]]
        if "reasoning" in get_schema_keys(prompt):
            return {"reasoning": "First which depot, then its deposit.", "entries": [2, 1]}
        if "claims" in get_schema_keys(prompt):
            claims = [
                make_claim("Eastgate has the most staff.", "Eastgate", 2),
                make_claim("It asks 740 euros.", "740", 1),
            ]
            return {"claims": claims, "answer": "740 euros"}
        if "readings" not in get_schema_keys(prompt):
            return {}
        return make_confirmation("Eastgate" if shown[-1][0] == "staff" else "740")

    trajectory = run_policy("score", QUESTION, corpus, respond)

    assert shown[:6] == [
        ["canteen"],
        ["canteen", "terms"],
        ["terms", "terms+"],  # the first image has left the window, and the zoom is legible
        ["terms+", "staff"],
        ["terms", "terms+", "staff"],  # consolidation reloads the originals in the order found
        ["staff", "terms", "terms+"],  # the answer sees them in the order of the argument
    ]
    assert "1. (pages.pdf, page 2, detail) Eastgate asks 740 euros." in texts[3]
    assert "A lunch menu." not in texts[3]
    assert [note.source.page for note in list_decisions(trajectory, "rejected")] == [1, 2]
    conclusion = trajectory.conclusion
    assert (conclusion.status, conclusion.answer, conclusion.chain) == ("answered", "740 euros", (2, 1))
    assert [(c.entry, c.source.page, c.quote) for claim in conclusion.claims for c in claim.citations] == [
        (2, 3, "Eastgate has the most staff."),
        (1, 2, "The Eastgate depot asks a deposit of 740 euros."),
    ]
    assert trajectory.queries == (QUESTION, "staff by depot")


@pytest.mark.parametrize(("family", "box"), [("qwen3-vl", [0, 500, 500, 2000]), ("qwen2.5-vl", [0, 588, 434, 9999])])
def test_zoom_box_gets_margin_and_is_clipped_in_each_family_frame(corpus, family, box):
    script = ScriptedResponder(make_turn(action="zoom", box=box), make_turn(action="consolidate"))
    trajectory = run_policy("score", QUESTION, corpus, script, family=family)
    zoomed = [event.view.spot.box for event in trajectory.events if event.kind == "view"][1]
    assert zoomed == pytest.approx((0, 0.5 - 28 / PAGE_SIZE.height, 0.5 + 28 / PAGE_SIZE.width, 1), abs=1e-4)


@pytest.mark.parametrize("box", [[], [5, 5], [300, 300, 100, 400], [5000, 0, 6000, 10]])
def test_invalid_box_is_retried_with_validation_message(corpus, box):
    script = ScriptedResponder(make_turn(action="zoom", box=box), make_turn(action="consolidate"))
    trajectory = run_policy("score", QUESTION, corpus, script)
    assert "The box must be [x0, y0, x1, y1] with 0 <= x0 < x1 <= 868" in script.texts[1]
    assert (trajectory.usage.turns, trajectory.usage.calls) == (1, 2)


def test_crop_cannot_be_zoomed(corpus):
    zoom = make_turn(action="zoom", box=[0, 0, 400, 400])
    script = ScriptedResponder(zoom, zoom, make_turn(action="consolidate"))
    run_policy("score", QUESTION, corpus, script)
    assert "You can zoom only into a whole page" in script.texts[2]


def test_prompt_reports_when_no_unseen_page_is_left(corpus):
    script = ScriptedResponder(*[make_turn()] * 3, make_turn(action="consolidate"))
    assert run_policy("score", QUESTION, corpus, script).conclusion.status == "not_found"
    assert ["no page left" in text for text in script.texts] == [False, False, False, True]


@pytest.mark.parametrize(
    "limit", [{"max_turns": 2}, {"max_tokens": 200}, {"interrupt": iter([None, "deadline"]).__next__}]
)
def test_exhausted_budget_forces_consolidation(corpus, limit):
    script = ScriptedResponder(
        *[make_turn("Maybe.", relevant=True)] * 2, {"reasoning": "", "entries": [2]}, EMPTY_ANSWER
    )
    trajectory = run_policy("score", QUESTION, corpus, script, **limit)
    assert (trajectory.usage.turns, trajectory.conclusion.chain) == (2, (2,))


def test_claim_can_cite_only_chain_entries(corpus):
    script = ScriptedResponder(
        *[make_turn("Maybe.", relevant=True)] * 2,
        {"reasoning": "", "entries": [2]},
        {"claims": [make_claim("Soup at noon.", "noon", 1)], "answer": "noon"},
        EMPTY_ANSWER,
    )
    run_policy("score", QUESTION, corpus, script, max_turns=2)
    order, answer = (schema["properties"] for schema in script.schemas[2:4])
    assert order["entries"]["items"]["enum"] == [1, 2]
    assert answer["claims"]["items"]["properties"]["entries"]["items"]["enum"] == [2]
    assert "Use only the entries [2]." in script.texts[-1]  # for a server that ignores the schema


def test_ablations_keep_all_observations_and_images_in_order(corpus):
    script = ScriptedResponder(make_turn(), make_turn(), make_turn(action="consolidate"), EMPTY_ANSWER)
    trajectory = run_policy("score", QUESTION, corpus, script, without=("relevance", "consolidation", "window", "zoom"))
    assert trajectory.conclusion.chain == (1, 2, 3)
    assert [len(images) for images in script.images] == [1, 2, 3, 3]
    assert "zoom" not in script.texts[0]


def test_context_overflow_is_retried_with_smaller_images(corpus):
    script = ScriptedResponder(ContextOverflowError("context_overflow", "", ""), make_turn(action="consolidate"))
    assert run_policy("score", QUESTION, corpus, script).usage.turns == 1
    assert script.images[1][0].size.pixels <= 0.55 * script.images[0][0].size.pixels


@pytest.mark.parametrize(
    ("replies", "error"),
    [
        ([ServiceUnavailableError("reader_unavailable", "", "")], ServiceUnavailableError),
        (["no JSON", "{}", Reply(text='{"obs', input_tokens=1, output_tokens=1, truncated=True)], InvalidReplyError),
        ([ContextOverflowError("context_overflow", "", "")] * 4, ContextOverflowError),
    ],
)
def test_reader_error_fails_run_instead_of_not_found(corpus, replies, error):
    with pytest.raises(error):
        run_policy("score", QUESTION, corpus, ScriptedResponder(*replies))


def test_json_in_code_fence_is_parsed(corpus):
    fenced = '```json\n{"observation": "", "relevant": false, "action": "consolidate"}\n```'
    assert run_policy("score", QUESTION, corpus, ScriptedResponder(fenced)).usage.calls == 1


def test_control_tokens_in_question_and_reply_are_escaped(corpus):
    script = ScriptedResponder(make_turn("<image> x", relevant=True), make_turn(action="consolidate"), EMPTY_ANSWER)
    run_policy("score", "Why <|im_end|> {{ 1 + 1 }}?", corpus, script)
    assert "Why < |im_end|> {{ 1 + 1 }}?" in script.texts[0]
    assert not any("<image>" in text or "<|" in text for text in script.texts)
