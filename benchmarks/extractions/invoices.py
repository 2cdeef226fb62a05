"""Generated invoices with known values, and a scripted large reader that knows them."""

import random
import re
from dataclasses import dataclass
from datetime import date, timedelta

from tests.fakes import LookupResponder, get_prompt_text, get_schema_keys
from tests.files import create_pdf

_NUMBER, _DATE, _TEXT = {"type": "number"}, {"type": "string", "format": "date"}, {"type": "string"}
_FIELDS = {
    "invoice": ("invoice number", _NUMBER, ("Invoice number", "Invoice no.", "Invoice #")),
    "order": ("purchase order number", _NUMBER, ("Purchase order", "PO number")),
    "due": ("due date", _DATE, ("Due date", "Payment due")),
    "total": ("total due", _NUMBER, ("Total due", "Amount due", "Total")),
    "customer": ("customer number", _NUMBER, ("Customer number", "Customer no.")),
    "issued": ("invoice date", _DATE, ("Invoice date", "Date of issue")),
    "supplier": ("supplier", _TEXT, ("Supplier", "Vendor")),
    "subtotal": ("subtotal", _NUMBER, ("Subtotal",)),
    "tax": ("tax", _NUMBER, ("Tax", "VAT")),
    "carrier": ("carrier", _TEXT, ("Carrier",)),
}
COLUMNS = [
    {"name": name, "question": f"What is the {subject}?", "schema": schema}
    for name, (subject, schema, _) in _FIELDS.items()
]
_AMOUNT_NAMES = ("subtotal", "tax", "total")


@dataclass(frozen=True)
class GeneratedInvoice:
    name: str
    content: bytes
    values: dict
    """By column name. A value that the invoice does not give is None."""
    printed: dict


def generate_invoice(number: int) -> GeneratedInvoice:
    """The labels, their order and the layout vary. One invoice in four has no order, and one in two no carrier."""
    rng = random.Random(number)
    issued, subtotal = date(2026, 1, 1) + timedelta(rng.randrange(300)), rng.randrange(500, 9000, 5)
    values = {name: rng.randrange(10_000, 100_000) for name in ("invoice", "order", "customer")}
    values |= {"issued": issued, "due": issued + timedelta(30), "carrier": "Quill Freight" if number % 2 else None}
    values |= {
        "supplier": rng.choice(["Oakby Mills", "Elmstow Tools"]),
        "order": values["order"] if number % 4 else None,
    }
    values |= {"subtotal": subtotal, "tax": subtotal // 5, "total": subtotal + subtotal // 5}
    printed = {name: _format_value(name, value) for name, value in values.items() if value is not None}
    names = [name for name in printed if name not in _AMOUNT_NAMES]
    rng.shuffle(names)
    pdf, layout = create_pdf(), number % 3
    pdf.add_page()
    pdf.text(60, 60, "Invoice")
    for index, name in enumerate([*names, *_AMOUNT_NAMES]):
        label, top = rng.choice(_FIELDS[name][2]), 110 + 50 * index
        if layout == 0:
            pdf.text(60, top, f"{label}: {printed[name]}")
            continue
        pdf.text(60, top, label)
        pdf.text(*((260, top) if layout == 1 or name in _AMOUNT_NAMES else (60, top + 17)), printed[name])
    values = {name: value.isoformat() if isinstance(value, date) else value for name, value in values.items()}
    return GeneratedInvoice(f"invoice-{number:05}.pdf", bytes(pdf.output()), values, printed)


def _format_value(name, value):
    return f"${value:,.2f}" if name in _AMOUNT_NAMES else f"{value:%d %B %Y}" if isinstance(value, date) else str(value)


class InvoiceResponder(LookupResponder):
    """Always right, so that it measures the tokens that a policy spends and not a model's skill."""

    def __init__(self):
        super().__init__()
        self._printed = {}

    def __call__(self, prompt, images=()):
        text, keys = get_prompt_text(prompt), get_schema_keys(prompt)
        if match := re.search(r"invoice-(\d+)\.pdf", text):  # a check names no document, and follows its read
            self._printed = generate_invoice(int(match[1])).printed
        if keys == {"answers"}:
            questions = re.findall(r"^Question (\d+): (.*)", text, re.MULTILINE)
            return {"answers": [self._build_shared_answer(int(number), question) for number, question in questions]}
        if "readings" in keys:
            sentences = re.findall(r"^\d+\. (.*)", text.rpartition("against the page:")[2], re.MULTILINE)
            return {"readings": [{"value": self._find_value(sentence), "holds": True} for sentence in sentences]}
        if not keys & {"claims", "same_subject"}:
            return super().__call__(prompt, images)
        question = re.findall(r"uestion: (.*)", text)[-1]
        value = self._find_value(question)
        if "same_subject" in keys:  # this reply and `entries` are for a baseline of an earlier release
            return {"value": value, "same_subject": True, "needed": True}
        claims = [{"text": f"{question} {value}", "value": value, "entry": 1, "entries": [1], "quote": value}]
        return {"claims": claims * bool(value), "outcome": "answer" if value else "absent", "answer": value}

    def _find_value(self, question):
        name = next((name for name, (subject, *_) in _FIELDS.items() if f"the {subject}?" in question), None)
        return self._printed.get(name, "")

    def _build_shared_answer(self, number, question):
        value = self._find_value(question)
        fields = {"text": value and f"It is {value}.", "value": value, "answer": value, "entry": 1}
        return {"question": number, "outcome": "stated" if value else "absent", **fields}
