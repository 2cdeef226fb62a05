"""The policies with a small reader, which only answers short questions."""

import re

import pytest

from folioscope.domain.events import FollowUpEvent
from folioscope.domain.readers import AnswerSpan, Reply
from folioscope.text.questions import strip_format_instructions
from folioscope.text.tokens import extract_terms
from tests.agent.scripted import ScriptedCorpus, run_policy
from tests.fakes import get_prompt_text

QUESTION = "How many crates did the Eastgate depot ship?"


def find_best_number(question, lines):
    """Return the number in the line most similar to `question`, and that line's term overlap."""
    question_terms = set(extract_terms(question))
    scored = [
        (len(question_terms & set(extract_terms(line))) / len(question_terms), line)
        for line in lines
        if re.search(r"\d", line)
    ]
    overlap, line = max(scored, default=(0, "7"))
    return re.findall(r"\d[\d,]*\d|\d", line)[-1], overlap


class FakeExtractiveModels:
    """A fake reader and text reader. It always answers, with a confidence that grows with term overlap."""

    def __init__(self, corpus, wrong_value=None):
        self.words, self.wrong_value, render_region = {}, wrong_value, corpus.render_region

        def render_and_record(*arguments):
            image, words = render_region(*arguments)
            self.words[image.sha256] = " ".join(word.text for word in words)
            return image, words

        corpus.render_region = render_and_record

    def __call__(self, prompt, images):
        question = re.findall(r"[^\n]*\?", get_prompt_text(prompt))[0].removeprefix("Question: ")
        value, overlap = find_best_number(question, self.words[images[0].sha256].split(". "))
        if prompt.choices:
            return Reply(text="Yes" if overlap > 0.6 else "No", input_tokens=1, output_tokens=1, probability=0.9)
        return Reply(
            text=f"{self.wrong_value or value}.", input_tokens=1, output_tokens=1, probability=max(0.1, overlap**3)
        )

    def extract(self, question, passage):
        value, overlap = find_best_number(question, passage.split(". "))
        start = max(0, passage.find(value))
        return AnswerSpan(start=start, end=start + len(value), margin=20 * overlap - 15)


def run_extractive(tmp_path, policy, question, texts, wrong_value=None, rankings=None):
    corpus = ScriptedCorpus(tmp_path, texts, rankings)
    models = FakeExtractiveModels(corpus, wrong_value)
    return run_policy(policy, question, corpus, models, style="guided", family="smolvlm", text_reader=models)


@pytest.mark.parametrize("policy", ["auto", "score", "taec", "react"])
def test_each_policy_continues_past_irrelevant_first_page(tmp_path, policy):
    trajectory = run_extractive(
        tmp_path, policy, QUESTION, ["The canteen has 40 chairs.", "The Eastgate depot shipped 512 crates."]
    )
    conclusion = trajectory.conclusion
    expected = "512 crates" if policy == "auto" else "512"
    assert (conclusion.status, conclusion.answer, conclusion.citations[0].source.page) == ("answered", expected, 2)


def test_bound_answer_needs_no_model_call_and_cites_its_value(tmp_path):
    texts = ["The Eastgate depot shipped 512 crates.", "The canteen has 40 chairs."]
    trajectory = run_extractive(tmp_path, "auto", QUESTION, texts)
    [citation] = trajectory.conclusion.citations
    assert (trajectory.conclusion.status, trajectory.usage.calls, citation.quote) == ("answered", 0, texts[0])
    assert citation.box.contains_center(citation.value_box)
    assert citation.value_box.width < citation.box.width / 5


def test_reader_sees_one_band_where_structure_cannot_decide_and_is_not_answered(tmp_path):
    question = "Why did the Eastgate depot ship crates late?"
    trajectory = run_extractive(tmp_path, "auto", question, ["The Eastgate depot shipped 512 crates."])
    [image] = {image for event in trajectory.events if event.kind == "ask" for image in event.prompt.images}
    assert (trajectory.usage.turns, trajectory.usage.calls, trajectory.images[image].size) == (1, 2, (1024, 512))
    assert (trajectory.conclusion.status, trajectory.conclusion.claims[0].verdict) == ("uncertain", "unsupported")


def test_unanswerable_question_is_not_found_and_names_what_is_missing(tmp_path):
    texts = ["The canteen has 40 chairs.", "Lunch is served from noon and costs just 6 euros."]
    conclusion = run_extractive(tmp_path, "auto", QUESTION, texts).conclusion
    assert (conclusion.status, "Eastgate" in conclusion.reason) == ("not_found", True)


def test_a_constraint_in_a_second_sentence_is_kept(tmp_path):
    texts = [
        "In 2019 the revenue of the North region was 40 euros.\nIn 2019 the revenue of the South region was 55 euros."
    ]
    question = "What was the revenue? Answer for the South region in 2019."
    trajectory = run_extractive(tmp_path, "auto", question, texts)
    assert (trajectory.conclusion.status, trajectory.conclusion.answer) == ("answered", "55 euros")
    assert strip_format_instructions(f"{question} Round to two decimals.") == question


@pytest.mark.parametrize("policy", ["score", "taec", "react", "single"])
def test_a_neighboring_value_on_the_page_is_not_answered(tmp_path, policy):
    texts = ["The Eastgate depot shipped 512 crates.\nThe Westgate depot shipped 498 crates."]
    conclusion = run_extractive(tmp_path, policy, QUESTION, texts, wrong_value="498").conclusion
    assert conclusion.status != "answered"


@pytest.mark.parametrize(
    ("previous_question", "status"),
    [
        ("How many crates did Eastgate ship?", "answered"),
        ("How many crates did Eastgate ship to Norvale?", "uncertain"),
    ],
)
def test_a_follow_up_with_two_readings_is_uncertain(tmp_path, previous_question, status):
    corpus = ScriptedCorpus(
        tmp_path,
        ["Eastgate shipped 512 crates to Westgate." if status == "uncertain" else "Westgate shipped 512 crates."],
    )
    follows = FollowUpEvent(answer_id="ans", question=previous_question, answer="7", version_ids=())
    trajectory = run_policy("auto", "And Westgate?", corpus, None, style="guided", family="smolvlm", follows=follows)
    assert (trajectory.conclusion.status, trajectory.conclusion.claims[0].verdict) == (status, "supported")


def test_ungrounded_answer_is_not_found(tmp_path):
    confident_reply = Reply(text="Paris.", input_tokens=1, output_tokens=1, probability=0.99)
    corpus = ScriptedCorpus(tmp_path, ["Lunch is served from noon.\n" * 5])
    trajectory = run_policy(
        "auto", "What is the capital of France?", corpus, lambda *_: confident_reply, style="guided", family="smolvlm"
    )
    assert trajectory.conclusion.status == "not_found"


def test_unprinted_number_is_not_taken_from_a_page_without_words(tmp_path):
    reply = Reply(text="357.8", input_tokens=1, output_tokens=1, probability=0.99)
    corpus, question = ScriptedCorpus(tmp_path, [""]), "What is the boiling temperature of quicksilver?"
    trajectory = run_policy("auto", question, corpus, lambda *_: reply, style="guided", family="smolvlm")
    assert (trajectory.conclusion.status, trajectory.usage.calls) == ("not_found", 1)


def test_value_absent_from_region_is_unsupported(tmp_path):
    conclusion = run_extractive(
        tmp_path, "single", QUESTION, ["The Eastgate depot shipped 512 crates."], wrong_value="572"
    ).conclusion
    assert (conclusion.status, conclusion.answer, conclusion.citations[0].quote) == ("uncertain", "572", None)


def test_conflicting_pages_are_both_cited(tmp_path):
    texts = ["The Eastgate depot shipped 512 crates.", "Audit: the Eastgate depot shipped 498 crates."]
    conclusion = run_extractive(tmp_path, "auto", QUESTION, texts).conclusion
    assert (conclusion.status, conclusion.answer) == ("uncertain", "512 crates (page 1) or 498 crates (page 2)")
    assert [citation.source.page for citation in conclusion.citations] == [1, 2]


def test_page_about_similar_entity_is_not_conflict(tmp_path):
    texts = ["The Eastgate depot shipped 512 crates.", "The Westgate depot shipped 498 crates."]
    assert run_extractive(tmp_path, "auto", QUESTION, texts).conclusion.status == "answered"


def test_unmatched_entity_is_not_answered_from_similar_page(tmp_path):
    assert (
        run_extractive(tmp_path, "auto", QUESTION, ["The Westgate depot shipped 498 crates."]).conclusion.status
        != "answered"
    )


def test_single_row_is_not_added_to_itself(tmp_path):
    question = "How many employees work in research and development in total?"
    conclusion = run_extractive(
        tmp_path, "auto", question, ["In total, employees who work in research and development: 120"]
    ).conclusion
    assert (conclusion.answer, conclusion.calculation) == ("120", None)


def test_difference_is_two_cited_lookups_and_subtraction(tmp_path):
    texts, rankings = (
        ["Eastgate shipped 512 crates.", "Westgate shipped 498 crates."],
        {"How many crates did Westgate ship?": [2]},
    )
    conclusion = run_extractive(
        tmp_path, "auto", "How many more crates did Eastgate ship than Westgate?", texts, rankings=rankings
    ).conclusion
    assert (conclusion.status, conclusion.answer, conclusion.calculation) == ("answered", "14 crates", "512 - 498")
    assert [citation.source.page for citation in conclusion.citations] == [1, 2]
