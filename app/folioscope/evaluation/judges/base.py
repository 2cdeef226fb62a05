"""Binary judges of an answer against its reference."""

import json
from pathlib import Path
from typing import Protocol

import jinja2
from pydantic import ValidationError

from folioscope.agent.structured_output import extract_json_object
from folioscope.domain.errors import ContextOverflowError, ServiceUnavailableError
from folioscope.domain.readers import Message, Prompt, Reader
from folioscope.domain.values import StrictModel
from folioscope.evaluation.datasets.questions import Gold, Question, compute_short_digest
from folioscope.evaluation.judges import rules


class Judge(Protocol):
    @property
    def name(self) -> str:
        """Verdicts of judges with different names must not be compared."""

    def is_correct(self, question: str, gold: Gold, answer: str) -> bool:
        """Raises ServiceUnavailableError if there is no verdict, which never counts as a wrong answer."""


def judge_unanswered(question: Question, answer: str | None) -> bool | None:
    """The verdict if the reference or `answer` is empty, which needs no judge. Otherwise None."""
    return None if question.answerable and answer else not question.answerable and not answer


class RuleJudge:
    name = "rules"

    def is_correct(self, question: str, gold: Gold, answer: str) -> bool:
        return rules.is_correct(question, gold, answer)


class _JudgeVerdict(StrictModel):
    correct: bool


class ModelJudge:
    def __init__(self, reader: Reader) -> None:
        template_source = (Path(__file__).parent / "judge.jinja").read_text(encoding="utf-8")
        self._reader, self._template = reader, jinja2.Template(template_source, undefined=jinja2.StrictUndefined)
        self.name = f"{reader.card.model.name}, prompt {compute_short_digest(template_source)[:8]}"

    def is_correct(self, question: str, gold: Gold, answer: str) -> bool:
        case_json = json.dumps(
            {"question": question, "reference": gold, "answer": answer}, ensure_ascii=False, indent=1
        )
        text = self._template.render(case=case_json.replace("<", "\\u003c"))  # servers parse <|im_end|> in any text
        message = Message(role="user", parts=(text,))
        prompt = Prompt(messages=(message,), max_tokens=64, json_schema=_JudgeVerdict.model_json_schema())
        hint = "Check the judge's server, model name and key."
        try:
            return _JudgeVerdict.model_validate_json(extract_json_object(self._reader.reply(prompt, {}).text)).correct
        except (ServiceUnavailableError, ContextOverflowError) as error:
            raise ServiceUnavailableError(
                "judge_unavailable", error.message.replace("reader", "judge"), hint
            ) from error
        except ValidationError as error:
            raise ServiceUnavailableError(
                "judge_unavailable", "The judge's reply contains no verdict.", hint
            ) from error
