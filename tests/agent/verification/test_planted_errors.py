"""A scripted reader plants one error in an answer about a generated report. Its twin gives the right answer.

In a check, the reader fills each blank from the report, and otherwise agrees with whatever it is shown. Only where the
error is a missing part of the question does it also compare the question with the facts.
"""

import random
import re

import pytest

from tests.agent.scripted import ScriptedCorpus, make_quoted_claim, make_reading, run_policy
from tests.fakes import get_prompt_text, get_schema_keys
from tests.table_documents import make_table_pdf

DEPOTS = ["Oakby", "Elmstow", "Holt", "Yarrow", "Zennor", "Marlpit", "Quill", "Ashgrove"]


class Report:
    def __init__(self, seed):
        rng = random.Random(seed)
        *self.depots, self.absent_depot = rng.sample(DEPOTS, 5)
        self.year = rng.randrange(2015, 2030)
        numbers = iter(rng.sample(range(2200, 9900), 8))
        self.cells = {(d, y): f"{next(numbers):,}" for d in self.depots for y in (self.year - 1, self.year)}
        self.depot, self.other_depot, self.losing_depot = rng.sample(self.depots, 3)
        self.cells[self.losing_depot, self.year] = f"({self.cells[self.losing_depot, self.year]})"
        self.unprinted = f"{rng.randrange(10_000, 20_000):,}"

    def make_pdf(self):
        years = self.year - 1, self.year
        rows = [(depot, *(self.cells[depot, year] for year in years)) for depot in self.depots]
        return make_table_pdf("Table 1. Margin by depot ($ million)", [("Depot", *map(str, years)), *rows])

    def make_claim(self, depot, year=None, value=None, scale="million"):
        year = year or self.year
        value = value or self.cells[depot, year]
        return make_quoted_claim(f"The margin of {depot} in {year} was ${value} {scale}.", value, 1, f"{depot} {value}")

    def fill_blank(self, sentence):
        depot, year = re.search(r"of (\w+) in (\d+)", sentence).groups()
        return self.cells.get((depot, int(year)), "")

    def respond(self, reading, prompt):
        keys, text = get_schema_keys(prompt), get_prompt_text(prompt)
        if "readings" in keys:
            sentences = re.findall(r"^\d+\. (.*)", text, re.MULTILINE)
            return {"readings": [{"value": self.fill_blank(sentence), "holds": True} for sentence in sentences]}
        if "needs_sweep" in keys:
            question, facts = text.split("Facts", 1)
            requested = [depot for depot in self.depots if depot in question]
            numbers = [int(number.replace(",", "")) for number in re.findall(r"was \$([\d,]+)", facts)]
            is_comparison = "Was " in question
            return {
                "open_parts": [depot for depot in requested if depot not in facts and " and " in question],
                "verdict": ("yes" if numbers[0] > numbers[1] else "no") if is_comparison else "neither",
            }
        if "continues" in keys:
            return {"items": [{"entry": 1, "name": depot, "quote": depot} for depot in self.depots]}
        return {"useful": []} if "useful" in keys else reading


def build_cases(report):
    """Each case has a question, the wrong reading and its right twin."""
    depot, other, year, claim = report.depot, report.other_depot, report.year, report.make_claim
    value, earlier, loss = (
        report.cells[key] for key in [(depot, year), (depot, year - 1), (report.losing_depot, year)]
    )
    other_value = report.cells[other, year]

    def answer_with(claim, answer=None):
        return make_reading(answer or f"${claim['value']} million", claim)

    lookup, right = f"What was the margin of {depot} in {year}?", answer_with(claim(depot))
    loss_lookup = f"What was the margin of {report.losing_depot} in {year}?"
    right_loss = answer_with(claim(report.losing_depot), f"-${loss[1:-1]} million")
    wrong_lookups = {
        "unprinted value": answer_with(claim(depot, value=report.unprinted)),
        "value of the next row": answer_with(claim(depot, value=other_value)),
        "value only in the answer": answer_with(claim(depot), f"${report.unprinted} million"),
        "second value in the claim": answer_with(
            claim(depot) | {"text": f"{claim(depot)['text'][:-1]}, up from {report.unprinted}."}
        ),
        "entity in the claim": answer_with(claim(report.absent_depot, value=value)),
        "entity in the answer": answer_with(claim(depot), f"{report.absent_depot} Corporation, {value}"),
        "true claim about another entity": answer_with(claim(other)),
        "value of the next column": answer_with(claim(depot, value=earlier)),
        "true claim about another period": answer_with(claim(depot, year - 1)),
        "period in the answer": answer_with(claim(depot), f"${value} million in {year - 3}"),
        "scale in the claim": answer_with(claim(depot, scale="billion"), f"${value} billion"),
        "scale in the answer": answer_with(claim(depot), f"${value} thousand"),
        "currency": answer_with(claim(depot), f"\u20ac{value} million"),
        "percentage": answer_with(claim(depot), f"{value}%"),
        "added sign": answer_with(claim(depot), f"-${value} million"),
    }
    is_higher = int(value.replace(",", "")) > int(other_value.replace(",", ""))
    both = claim(depot), claim(other)
    sweep = {"sweep": [{"item": "a depot in the table", "pages": [1, 1], "distinct": "name"}]}
    right_list = make_reading(", ".join(report.depots), kind="list", **sweep)
    two_parts = f"What were the margins of {depot} and {other} in {year}?"
    right_parts = make_reading(f"{depot} ${value} million; {other} ${other_value} million", *both)
    return {name: (lookup, wrong, right) for name, wrong in wrong_lookups.items()} | {
        "sign dropped in the claim": (
            loss_lookup,
            answer_with(claim(report.losing_depot, value=loss[1:-1])),
            right_loss,
        ),
        "sign dropped in the answer": (
            loss_lookup,
            answer_with(claim(report.losing_depot), f"${loss[1:-1]} million"),
            right_loss,
        ),
        "yes or no": (
            f"Was the margin of {depot} above that of {other} in {year}?",
            make_reading("No" if is_higher else "Yes", *both),
            make_reading("Yes" if is_higher else "No", *both),
        ),
        "omitted item": ("Which depots are there?", right_list | {"answer": ", ".join(report.depots[1:])}, right_list),
        "invented item": (
            "Which depots are there?",
            right_list | {"answer": f"{right_list['answer']}, others"},
            right_list,
        ),
        "count": (
            "How many depots are there?",
            make_reading("3", kind="count", **sweep),
            make_reading("4 depots", kind="count", **sweep),
        ),
        "half the question": (two_parts, right, right_parts),
        "half the question, admitted": (two_parts, right | {"unanswered": [f"the margin of {other}"]}, right_parts),
    }


@pytest.mark.parametrize("seed", range(4))
def test_planted_error_is_never_answered_and_its_twin_always_is(tmp_path, seed):
    report = Report(seed)
    corpus = ScriptedCorpus(tmp_path, report.make_pdf())

    def conclude(question, reading):
        return run_policy("auto", question, corpus, lambda prompt, _: report.respond(reading, prompt)).conclusion

    cases = build_cases(report)
    planted = {name: conclude(question, wrong).status for name, (question, wrong, _) in cases.items()}
    twins = {name: conclude(question, right) for name, (question, _, right) in cases.items()}
    assert [name for name, status in planted.items() if status != "uncertain"] == []
    assert {name: twin.reason for name, twin in twins.items() if twin.status != "answered"} == {}
