import pytest

from tests.agent.scripted import ScriptedCorpus, ScriptedResponder, make_claim, make_confirmation, run_policy

PAGES = [f"Shelf {n} holds {n}0 jars." for n in range(1, 9)]


def test_single_answers_from_top_five_pages_in_one_call(tmp_path):
    script = ScriptedResponder(
        {"claims": [make_claim("It holds 20.", "20", 2)], "answer": "20"}, make_confirmation("20")
    )
    conclusion = run_policy(
        "single", "How many jars are on shelf 2?", ScriptedCorpus(tmp_path, PAGES), script
    ).conclusion
    assert len(script.images[0]) == 5
    assert (conclusion.answer, conclusion.claims[0].citations[0].source.page) == ("20", 2)


def test_react_keeps_every_page_in_history(tmp_path):
    thoughts = [{"thought": "More.", "action": "search", "query": "next"}, {"thought": "Enough.", "action": "answer"}]
    script = ScriptedResponder(*thoughts, {"claims": [], "answer": ""})
    trajectory = run_policy("react", "How many jars?", ScriptedCorpus(tmp_path, PAGES), script)
    assert [len(images) for images in script.images] == [3, 6, 6]
    assert "More." in script.texts[1]
    assert trajectory.conclusion.chain == (1, 2, 3, 4, 5, 6)


@pytest.mark.parametrize(
    ("value", "answer", "status"),
    [
        ("Oak Ltd", "The buyer is Oak Ltd.", "answered"),
        ("Oak Ltd", "Elm Ltd", "uncertain"),
        ("4.2 million", "$4.2M", "answered"),
        ("4.2 million", "4.2 billion", "uncertain"),
    ],
)
def test_answer_that_differs_from_verified_claim_is_uncertain(tmp_path, value, answer, status):
    script = ScriptedResponder(
        {"claims": [make_claim(f"It is {value}.", value, 1)], "answer": answer}, make_confirmation(value)
    )
    corpus = ScriptedCorpus(tmp_path, ["Oak Ltd paid 4.2 million"])
    assert run_policy("single", "Who is the buyer, or what is the price?", corpus, script).conclusion.status == status
