import pytest

from benchmarks.extractions.invoices import COLUMNS, generate_invoice
from tests.agent.scripted import ScriptedCorpus

LAYOUTS = {
    "labels with colons": 0,
    "a stacked field directly above the totals": 2,
    "a list that starts with a date": 4,
    "a list that starts with a name and a date": 16,
    "stacked fields that start with names": 29,
}


@pytest.mark.parametrize("number", LAYOUTS.values(), ids=LAYOUTS)
def test_every_field_of_an_invoice_is_bound_or_absent(tmp_path, number):
    invoice = generate_invoice(number)
    corpus = ScriptedCorpus(tmp_path, invoice.content)
    results = {column["name"]: corpus.bind_question(column["question"], [], None).result for column in COLUMNS}
    assert {name: result.answer for name, result in results.items() if result.outcome == "bound"} == invoice.printed
    assert {result.outcome for result in results.values()} <= {"bound", "absent"}
