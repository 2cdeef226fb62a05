"""Chooses among three readings of a region that fail differently: of the image, of image and text, and of the text."""

from folioscope.agent.decisions import AnswerCandidate
from folioscope.agent.episode import Episode
from folioscope.agent.evidence.grounding import is_same_value, locate_value
from folioscope.agent.strategies.extractive import questions
from folioscope.domain.corpus import RenderedRegion
from folioscope.domain.pages import join_words
from folioscope.text.numbers import find_quantities
from folioscope.text.queries import parse_query
from folioscope.text.questions import asks_for_number
from folioscope.text.stems import extract_stems
from folioscope.text.tokens import extract_terms, split_tokens

_MIN_TEXT_WORDS = 5  # a region with fewer is an image, whose subject its words do not tell
_MIN_TERM_OVERLAP = 1 / 3
_REQUEST_STEMS = extract_stems("list each all one count number")  # they say what to do, and need not be on the page
_NON_ANSWERS = {"0", "none", "nothing", "unanswerable", "unknown"}


def read_best_candidate(episode: Episode, view: RenderedRegion) -> AnswerCandidate | None:
    question, passage = episode.subject, join_words(view.words)
    question_stems = parse_query(question).stems - _REQUEST_STEMS
    overlap = len(question_stems.intersection(extract_stems(passage))) / len(question_stems) if question_stems else 1
    if len(view.words) >= _MIN_TEXT_WORDS and overlap <= _MIN_TERM_OVERLAP:
        return None  # the reader always gives an answer, here from memory
    readings = [questions.read_answer(episode, view, question)]
    if passage:
        readings.append(questions.read_answer(episode, view, question, words=questions.get_prompt_words(episode, view)))
        if (span := episode.extract(question, passage)).margin > 0:
            readings.append(questions.Reading(passage[span.start : span.end].strip(), 0.0))
    candidates = [
        AnswerCandidate(
            reading.text,
            sum(other.text == reading.text or is_same_value(other.text, reading.text) for other in readings),
            round(reading.probability, 3),
        )
        for reading in readings
        if _is_plausible(reading.text, question, view)
    ]
    return max(candidates, key=lambda candidate: (candidate.vote_count, candidate.probability), default=None)


def _is_plausible(answer: str, question: str, view: RenderedRegion) -> bool:
    terms = set(extract_terms(answer))
    if terms and terms <= set(extract_terms(question)) and " or " not in question:
        return False
    quantities = find_quantities(answer, include_words=True)
    if asks_for_number(question) and len(quantities) != 1:
        return False
    # Unless it is a count, a number that is not printed comes from the reader's memory.
    is_measurement = bool(quantities) and "how many" not in question.casefold()
    needs_print = is_measurement or set(split_tokens(answer)) <= _NON_ANSWERS
    return not needs_print or locate_value(answer, view.words, question) is not None
