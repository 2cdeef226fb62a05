"""Invoices, their columns, and a scripted large reader that answers shared reads."""

import re

from tests.fakes import LookupResponder, get_prompt_text, get_schema_keys
from tests.files import make_pdf
from tests.service import wait_until

TOTAL = {"name": "total", "question": "What is the total due?", "schema": {"type": "number"}}
ORDER = {"name": "order", "question": "What is the order number?", "schema": {"type": "integer"}}
CUSTOMER = {"name": "customer", "question": "What is the customer?"}
DUE = {"name": "due", "question": "What is the due date?", "schema": {"type": "string", "format": "date"}}


def make_invoice(total, order=None, customer="Oakby Mills"):
    lines = ["Invoice", f"Customer: {customer}", "Due date: 3 March 2026", f"Total due: {total}"]
    return make_pdf("\n".join([*lines, *([f"Order number: {order}"] if order else [])]))


def wait_for_extraction(service, extraction_id, **params):
    path = f"/extractions/{extraction_id}"
    wait_until(lambda: service.get(path, limit=0)["status"] != "running")
    return service.get(path, **params)


def run_extraction(service, collection, *columns, **fields):
    created = service.post("/extractions", collection=collection, columns=columns, **fields)
    return wait_for_extraction(service, created["id"])


def get_column(extraction, name, key="value"):
    return {row["document_name"]: row["cells"][name][key] for row in extraction["rows"]}


class SharedReadResponder:
    """`values` maps a word of a question to its answer, which the reader gives for a page that has it."""

    def __init__(self, **values):
        self.values, self.prompts, self._fallback = values, [], LookupResponder()

    def __call__(self, prompt, images=()):
        self.prompts.append(prompt)
        text, keys = get_prompt_text(prompt), get_schema_keys(prompt)
        if keys == {"answers"}:
            questions = re.findall(r"^Question (\d+): (.*)", text, re.MULTILINE)
            return {"answers": [self._answer(int(number), question, text) for number, question in questions]}
        if "readings" in keys:
            sentences = re.findall(r"^\d+\. (.*)", text.rpartition("against the page:")[2], re.MULTILINE)
            return {"readings": [{"value": self._find_value(sentence), "holds": True} for sentence in sentences]}
        return self._fallback(prompt, images)

    def _find_value(self, text):
        return next((value for word, value in self.values.items() if word in text), "")

    def _answer(self, number, question, text):
        value = self._find_value(question)
        entries = [
            int(entry) for entry, body in re.findall(r"(?s)Entry (\d+)(.*?)\n\n", text) if value and value in body
        ]
        fields = dict.fromkeys(("text", "value", "answer"), value if entries else "")
        return {"question": number, "outcome": "stated" if entries else "absent", "entry": [*entries, 1][0], **fields}
