import pytest

from folioscope.agent.binding import bind_question
from tests.agent.binding.builders import make_block, make_document, make_fields

OTHER_FIELDS = {"Invoice number": "92014", "Customer number": "18588", "Subtotal": "7,200.00"}


def bind_fields(question, fields, title="Invoice"):
    result = bind_question(question, [make_document(make_block(title, kind="heading"), *make_fields(fields))])
    return result.answer if result.outcome == "bound" else None


@pytest.mark.parametrize(
    ("question", "label", "value"),
    [
        ("What is the purchase order number?", "Your order", "86133"),
        ("Which purchase order is this for?", "P.O. No.", "PO-86133"),
        ("What is the total due?", "Invoice total", "8,640.00"),
        ("How much must be paid?", "Total (incl. VAT)", "8,640.00"),
        ("What is the grand total?", "Balance due", "8,640.00"),
        ("Who is the supplier?", "Sold by", "Oakby Mills"),
        ("What is the customer's name?", "Bill to", "Elm Foods"),
        ("When was the invoice issued?", "Date", "3 March 2026"),
        ("What is the due date?", "Pay by", "2 April 2026"),
    ],
)
def test_a_conventional_label_answers_its_question(question, label, value):
    assert bind_fields(question, OTHER_FIELDS | {label: value}) == value
    assert bind_fields(question, OTHER_FIELDS) is None


def test_the_total_is_not_the_amount_due_after_a_payment():
    fields = {"Grand total": "900.00", "Deposit": "200.00"}
    assert bind_fields("How much must be paid?", fields) is None
    assert bind_fields("How much must be paid?", fields | {"Balance due": "700.00"}) == "700.00"


def test_conventions_apply_only_to_invoices_and_plain_questions():
    assert bind_fields("Who is the supplier?", {"From": "Ann Lee"}, title="Memo") is None
    assert bind_fields("Who is the supplier of the hinges?", {"Sold by": "Oakby Mills"}) is None
    assert bind_fields("Who is the supplier?", {"Sold to": "Elm Foods"}) is None
