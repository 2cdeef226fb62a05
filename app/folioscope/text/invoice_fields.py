"""The conventional labels of invoice fields. "Bill to" names the customer, though it shares no word with that."""

import functools
import re
from typing import NamedTuple

from folioscope.text.queries import Query, parse_query
from folioscope.text.stems import extract_stems

INVOICE_WORDS = extract_stems("invoice receipt bill")
PAYMENT_LABEL = re.compile(r"\b(?:paid|deposit|prepa\w+|credit|received|previous|brought forward)\b", re.IGNORECASE)
"""With such a field, the total and the amount due can differ."""
_NUMBER = r"(?: (?:number|no|nr|#|id|ref|reference))"
_AMOUNT_DUE = r"(?:total |amount |total amount |balance )(?:due|payable|to pay|owing|outstanding)|please pay"
_TOTAL = r"(?:grand |invoice |gross )?total(?: amount)?(?: (?:incl|inc|including|with) (?:vat|tax|gst))?"
_CURRENCY_SUFFIX = re.compile(r" (?:usd|eur|gbp|chf|cad|aud|inr)$")
_IDENTIFIER_STEMS = extract_stems("number no id reference ref")
_IGNORED_STEMS = extract_stems("invoice name amount must")
_TOTAL_STEMS = extract_stems("total")


class InvoiceField(NamedTuple):
    value_type: str
    """`amount`, `identifier`, `date` or `text`."""
    questions: str
    """Separated by "|". Another question means the same if it has the same content words."""
    label_patterns: tuple[str, ...]
    """Most specific first. Each must match a whole normalized label."""


_FIELDS = (
    InvoiceField("identifier", "invoice number|the number of the invoice", (rf"(?:tax )?inv(?:oice)?{_NUMBER}?",)),
    InvoiceField(
        "identifier",
        "purchase order|purchase order number|PO|PO number|order number",
        (rf"(?:customer |your )?(?:purchase order|po){_NUMBER}?", rf"order{_NUMBER}|(?:your|customer) order{_NUMBER}?"),
    ),
    InvoiceField(
        "amount",
        "total due|amount due|balance due|amount payable|total payable|amount to pay|total to pay|amount owed"
        "|how much does the customer owe",
        (_AMOUNT_DUE, _TOTAL),
    ),
    InvoiceField("amount", "total|grand total|total including tax|total including VAT", (_TOTAL, _AMOUNT_DUE)),
    InvoiceField(
        "text",
        "supplier|vendor|seller|issuer|who issued it|who sent it",
        ("supplier|vendor|seller|(?:sold|issued|supplied) by|(?:bill|billed|invoice) from", "from"),
    ),
    InvoiceField(
        "text",
        "customer|client|buyer|who is billed",
        ("customer|client|buyer|(?:bill|billed|sold|invoice|invoiced|issued) to",),
    ),
    InvoiceField(
        "date",
        "what is the invoice date|what is the date of issue|when was it issued",
        ("(?:invoice|issue) date|date (?:of issue|issued)|issued(?: on)?", "dated?"),
    ),
    InvoiceField(
        "date",
        "what is the due date|when is payment due|what is the payment deadline|when must it be paid",
        ("(?:payment )?due(?: date| by| on)?|pay(?:able)? by",),
    ),
)


def find_invoice_field(query: Query) -> InvoiceField | None:
    """The field that `query` asks for, if it has no other condition."""
    has_condition = query.periods or query.pages or query.element_reference
    return None if has_condition else _index_fields().get(_build_signature(query))


def normalize_label(label: str) -> str:
    """Turn "P.O. No.:" into "po no", and "Total (USD)" into "total"."""
    text = re.sub(r"\b([a-z])\.(?=[a-z]\b)", r"\1", label.lower())
    return _CURRENCY_SUFFIX.sub("", " ".join(re.findall(r"\w+|#", text)))


@functools.cache
def _index_fields() -> dict[tuple[frozenset[str], bool], InvoiceField]:
    return {_build_signature(parse_query(text)): field for field in _FIELDS for text in field.questions.split("|")}


def _build_signature(query: Query) -> tuple[frozenset[str], bool]:
    """The content words, and whether a date is requested."""
    stems = {term.stem for term in query.terms if term.is_required or term.stem in _TOTAL_STEMS} - _IGNORED_STEMS
    if stems & _IDENTIFIER_STEMS or "number" in query.stems:
        stems = stems - _IDENTIFIER_STEMS | {"number"}
    return frozenset(stems - {"date"}), query.answer_type == "date" or "date" in stems
