import datetime
import decimal
import enum

import jsonschema
import pydantic
import pytest

from folioscope.agent.extraction.schema import parse_schema
from folioscope.agent.extraction.schema_validation import validate_schema
from folioscope.domain.errors import InvalidRequestError
from folioscope.domain.readers import Reply
from folioscope.text.follow_ups import splice_follow_up
from tests.agent.scripted import (
    ScriptedCorpus,
    ScriptedResponder,
    list_decisions,
    make_claim,
    make_confirmation,
    make_quoted_claim,
    make_reading,
    make_request,
    run_policy,
)
from tests.fakes import get_schema_keys
from tests.table_documents import make_table_pdf

EMPTY_ANSWER = {"claims": [], "answer": ""}


class Terms(enum.StrEnum):
    paid = "paid"
    open = "open"


class Supplier(pydantic.BaseModel):
    name: str


class Invoice(pydantic.BaseModel):
    supplier: Supplier
    totalDue: float = pydantic.Field(ge=0)
    issued: datetime.date | None = pydantic.Field(description="When was it issued?")
    terms: Terms | None = None


class OrderLine(pydantic.BaseModel):
    article: str
    price: decimal.Decimal
    count: int | None = pydantic.Field(description="How many were ordered?")


class Order(pydantic.BaseModel):
    lines: list[OrderLine]


ORDER_TEXT = "Nuts, bolts and pins 4.50 x 12\nHinges 7.25\nGlue on request"


def make_list_replies(*names, answer=None):
    claims = [make_claim(f"{name} is on it.", name, 1) for name in names]
    return {"claims": claims, "answer": answer or "; ".join(names)}, make_confirmation(*names)


def make_value_replies(value):
    subject = "".join(chr(ord("a") + ord(char) % 26) for char in value)  # equal masked sentences share one check
    return {"claims": [make_claim(f"The {subject} is {value}.", value, 1)], "answer": value}, make_confirmation(value)


def make_object_schema(**fields):
    return {"type": "object", "properties": fields}


def make_table_schema(**fields):
    return {"type": "array", "items": make_object_schema(**fields)}


class DraftResponder(ScriptedResponder):
    """Discards the confirmation of a claim that code decides without a model."""

    def __call__(self, prompt, images):
        if "readings" in get_schema_keys(prompt):
            return self.confirmation
        reply = super().__call__(prompt, images)
        if "claims" in reply and self.replies and "readings" in self.replies[0]:
            self.confirmation = self.replies.pop(0)
        return reply


def run_extraction(tmp_path, schema, printed, *replies):
    return run_policy(
        "single", "Read the invoice.", ScriptedCorpus(tmp_path, [printed]), DraftResponder(*replies), schema=schema
    )


def test_fields_are_typed_and_cited_and_missing_field_is_null(tmp_path):
    replies = (
        *make_value_replies("Oak Ltd"),
        *make_value_replies("$1,250.50"),
        *make_value_replies("9 October 2025"),
        EMPTY_ANSWER,
    )
    trajectory = run_extraction(
        tmp_path, Invoice.model_json_schema(), "From Oak Ltd\nDue $1,250.50\n9 October 2025", *replies
    )
    conclusion = trajectory.conclusion
    assert conclusion.data == {
        "supplier": {"name": "Oak Ltd"},
        "totalDue": 1250.5,
        "issued": "2025-10-09",
        "terms": None,
    }
    jsonschema.validate(conclusion.data, Invoice.model_json_schema())
    assert (conclusion.status, conclusion.missing) == ("answered", ("/terms",))
    assert [(c.field, c.citations[0].entry, c.citations[0].quote) for c in conclusion.claims][:2] == [
        ("/supplier/name", 1, "From Oak Ltd"),
        ("/totalDue", 2, "Due $1,250.50"),
    ]
    assert [note.text for note in list_decisions(trajectory, "field")][1:3] == [
        "Read the invoice. What is the total due?",
        "When was it issued?",
    ]


def test_object_array_is_listed_by_first_field_then_extracted_per_row(tmp_path):
    replies = (
        *make_list_replies("Nuts, bolts and pins", "Hinges"),
        *make_value_replies("4.50"),
        *make_value_replies("12"),
        *make_value_replies("7.25"),
        EMPTY_ANSWER,
    )
    trajectory = run_extraction(tmp_path, Order.model_json_schema(), ORDER_TEXT, *replies)
    conclusion = trajectory.conclusion
    assert conclusion.data["lines"] == [
        {"article": "Nuts, bolts and pins", "price": 4.5, "count": 12},
        {"article": "Hinges", "price": 7.25, "count": None},
    ]
    jsonschema.validate(conclusion.data, Order.model_json_schema())
    assert (conclusion.status, conclusion.missing) == ("answered", ("/lines/1/count",))
    assert [(c.field, c.citations[0].quote[:6]) for c in conclusion.claims] == [
        *((f"/lines/0/{key}", "Nuts, ") for key in ("article", "price", "count")),
        *((f"/lines/1/{key}", "Hinges") for key in ("article", "price")),
    ]
    assert [note.text for note in list_decisions(trajectory, "field")][:3] == [
        "List each article of the lines. Read the invoice. Answer with semicolons between them.",
        "Read the invoice. What is the price of Nuts, bolts and pins?",
        "For Nuts, bolts and pins: How many were ordered?",
    ]


def test_unsupported_incomplete_or_duplicate_row_is_omitted_with_reason(tmp_path):
    list_replies = make_list_replies("Glue", "Hinges", answer="Glue; Paint; Hinges; Hinges")
    replies = *list_replies, EMPTY_ANSWER, EMPTY_ANSWER, *make_value_replies("7.25"), EMPTY_ANSWER
    conclusion = run_extraction(tmp_path, Order.model_json_schema(), ORDER_TEXT, *replies).conclusion
    assert (conclusion.status, conclusion.data) == (
        "uncertain",
        {"lines": [{"article": "Hinges", "price": 7.25, "count": None}]},
    )
    assert [c.field for c in conclusion.claims] == ["/lines/0/article", "/lines/0/price"]
    assert all(fragment in conclusion.reason for fragment in ("do not hold", "Glue is left out", "same name"))


@pytest.mark.parametrize(
    "schema", [make_table_schema(name={"type": "string"}), {"type": "array", "items": {"type": "string"}}]
)
@pytest.mark.parametrize("description", ["", "Which sites are there?"])
def test_extractive_list_is_always_uncertain(tmp_path, schema, description):
    def respond_confidently(prompt, images):
        return Reply(text="7", input_tokens=1, output_tokens=1, probability=0.99)

    corpus, schema = ScriptedCorpus(tmp_path, ["There are sites 7 and 9"]), schema | {"description": description}
    conclusion = run_policy(
        "auto", "Which sites are there?", corpus, respond_confidently, style="guided", schema=schema
    ).conclusion
    assert (conclusion.status, len(conclusion.data)) == ("uncertain", 1)


def test_extraction_stops_at_max_questions(tmp_path, monkeypatch):
    monkeypatch.setattr("folioscope.agent.extraction.extractor.MAX_QUESTIONS", 3)
    replies = *make_list_replies("Hinges", "Glue"), *make_value_replies("7.25"), EMPTY_ANSWER
    conclusion = run_extraction(tmp_path, Order.model_json_schema(), ORDER_TEXT, *replies).conclusion
    assert (conclusion.status, len(conclusion.data["lines"])) == ("uncertain", 1)
    assert "No more than 3 fields" in conclusion.reason


@pytest.mark.parametrize(
    ("schema", "value", "answer", "data"),
    [
        ({"type": "integer"}, "7", "99", None),
        ({"type": "integer"}, "(87) million", "A loss of 87 million", None),
        ({"type": "integer"}, "(87) million", "(87) billion", None),
        ({"type": "integer"}, "87", "87", 87),
        ({"type": "string"}, "Ann Lee", "Eve Lee", None),
        ({"type": "string", "format": "date"}, "9 May 2025", "9 June 2025", None),
        ({"type": "array", "items": {"type": "string"}}, "oak; ash; teak", "oak; ash; teak", ["oak", "ash"]),
        ({"type": "array", "items": {"type": "string"}}, "Ann Lee", "Ann Lee; Ann Ray", ["Ann Lee"]),
    ],
)
def test_value_unsupported_by_quote_is_never_answered(tmp_path, schema, value, answer, data):
    reply = {"claims": [make_claim(f"It is {value}.", value, 1)], "answer": answer}
    page = "Only 7 planks of oak and ash\nAnn Lee and Bob Ray\nProfit (87) million\nSigned 9 May 2025"
    check = make_confirmation("" if "teak" in value else value)
    conclusion = run_extraction(tmp_path, schema, page, reply, check).conclusion
    assert (conclusion.data, conclusion.status != "answered") == (data, True)


def list_field_questions(tmp_path, schema):
    replies = [EMPTY_ANSWER] * len(list(parse_schema(schema).iter_fields()))
    return [
        note.text.removeprefix("Read the invoice. ")
        for note in list_decisions(run_extraction(tmp_path, schema, "7", *replies), "field")
    ]


def test_field_questions_include_parent_name_and_format_instruction(tmp_path):
    party = make_object_schema(
        name={"type": "string", "description": "Company name"}, paid={"type": "boolean", "description": "Paid?"}
    )
    schema = make_object_schema(
        seller=party, buyer={"$ref": "#/properties/seller"}, terms={"enum": ["net", "cash", None]}
    )
    assert list_field_questions(tmp_path, schema) == [
        "What is the seller name (Company name)?",
        "For the seller: Paid? Answer yes or no.",
        "What is the buyer name (Company name)?",
        "For the buyer: Paid? Answer yes or no.",
        "What is the terms? Answer with one of: net; cash",
    ]
    single_field = make_object_schema(vat={"type": "number", "description": "VAT amount"})
    assert list_field_questions(tmp_path, single_field) == ["What is the VAT amount?"]


def test_invalid_value_keeps_citation_and_absent_fields_are_null_or_empty(tmp_path):
    fields = {
        "total": {"type": "number", "nullable": True},
        "terms": {"enum": ["net", None]},
        "lines": make_table_schema(a={"type": "string"}),
    }
    schema = make_object_schema(**fields) | {"required": list(fields)}
    conclusion = run_extraction(
        tmp_path, schema, "Total 0,125", *make_value_replies("0,125"), EMPTY_ANSWER, EMPTY_ANSWER
    ).conclusion
    assert (conclusion.data, conclusion.missing) == (
        {"total": None, "terms": None, "lines": []},
        ("/total", "/terms", "/lines"),
    )
    assert (conclusion.status, conclusion.citations[0].quote) == ("uncertain", "Total 0,125")


def test_calculated_field_keeps_scale_and_expression(tmp_path):
    values = ("4.2 million", "3.1 million")
    claims = [make_quoted_claim(f"It was {value}.", value, 1) for value in values]
    reply = make_reading("{r1}", *claims, calculations=[{"name": "growth", "expression": "c1 - c2"}])
    corpus, script = (
        ScriptedCorpus(tmp_path, ["From 3.1 million\nTo 4.2 million"]),
        DraftResponder(reply, make_confirmation(*values)),
    )
    conclusion = run_policy("auto", "By how much did it grow?", corpus, script, schema={"type": "integer"}).conclusion
    assert (conclusion.answer, conclusion.data, conclusion.calculation) == (
        "1.1 million",
        1_100_000,
        "4.2 million - 3.1 million",
    )


def test_field_interrupted_by_budget_is_uncertain(tmp_path):
    schema = make_object_schema(a={"type": "integer"}, b={"type": ["integer", "null"]})
    found = make_reading("7", make_quoted_claim("It is 7.", "7", 1))
    script = DraftResponder(found, make_confirmation("7"), make_request("open", pages=[1]))
    conclusion = run_policy(
        "auto", "Read it.", ScriptedCorpus(tmp_path, ["7"]), script, schema=schema, max_turns=1
    ).conclusion
    assert (conclusion.status, conclusion.data) == ("uncertain", {"a": 7, "b": None})


def test_disputed_field_is_missing_with_both_citations(tmp_path):
    claims = make_quoted_claim("It is 7.", "7", 1), make_quoted_claim("It is 9.", "9", 2)
    script = ScriptedResponder(make_reading("7 or 9", *claims, outcome="conflict"))
    conclusion = run_policy(
        "auto", "How many?", ScriptedCorpus(tmp_path, ["7", "9"]), script, schema={"type": "integer"}, max_turns=1
    ).conclusion
    assert (conclusion.status, conclusion.data, len(conclusion.citations)) == ("uncertain", None, 2)


def test_interrupt_skips_remaining_fields(tmp_path):
    schema = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
    trajectory = run_policy(
        "single",
        "Read it.",
        ScriptedCorpus(tmp_path, ["7"]),
        ScriptedResponder(*make_value_replies("7")),
        schema=schema,
        interrupt=lambda: "Late.",
    )
    assert (trajectory.conclusion.data, trajectory.conclusion.missing, trajectory.interrupted) == (
        {"a": 7},
        ("/b",),
        "Late.",
    )


def test_value_absent_from_page_is_not_extracted(tmp_path):
    schema = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}, "required": ["b"]}
    conclusion = run_extraction(
        tmp_path, schema, "Only 7", *make_value_replies("7"), make_value_replies("99")[0], make_confirmation("")
    ).conclusion
    assert (conclusion.status, conclusion.data, conclusion.missing) == ("uncertain", None, ("/b",))
    assert [c.field for c in conclusion.claims] == ["/a"]


@pytest.mark.parametrize(
    ("schema", "printed", "data"),
    [
        ({"type": "integer"}, "4,817 pallets", 4817),
        ({"type": "integer"}, "1.2 million", 1_200_000),
        ({"type": "integer"}, "2.5", None),
        ({"type": "number", "maximum": 100}, "120%", None),
        ({"type": "number"}, "3 to 5", None),
        ({"type": "boolean"}, "No, it is not", False),
        ({"enum": ["paid", "open"]}, "Paid", "paid"),
        ({"enum": ["paid", "open"]}, "partly paid", None),
        ({"enum": ["compliant"]}, "non-compliant", None),
        ({"enum": ["O+", "O-"]}, "O-", "O-"),
        ({"enum": ["on_hold"]}, "On hold", "on_hold"),
        ({"const": "paid"}, "paid", "paid"),
        ({"type": "boolean"}, "No payment date is given", None),
        ({"type": "integer"}, "thirty (30) days", 30),
        ({"type": "integer"}, "$(1.2) billion", -1_200_000_000),
        pytest.param({"type": "integer"}, "7" * 400, None, id="beyond-float-range"),
        *(
            ({"type": "number"}, ambiguous, None)
            for ambiguous in ("1,250.00-", "1.2 Mio.", "1.234 EUR", "0,125", "300 K")
        ),
        *(({"type": "number"}, name, None) for name in ("Farm 7", "C-310", "A4", "7th floor", "7 March")),
        *(({"type": "number"}, text, 7) for text in ("About 7", "No. 7", "Rs 7", "7 farms", "US$7")),
        ({"type": "number"}, "Rs 2.5 lakh", 250_000),
        ({"type": "number"}, "3 crores", 30_000_000),
        ({"type": "number"}, "1.234,50 EUR", 1234.5),
        ({"type": "number"}, "12,50", 12.5),
        ({"type": "number"}, "3,5", None),
        ({"anyOf": [{"type": "integer"}, {"type": "number"}], "deprecated": True}, "2.5", 2.5),
        ({"type": "string", "pattern": r"^\p{L}+$"}, "Oak", "Oak"),
        ({"type": "array", "items": {"type": "string"}}, "Oak and Ash, Inc.", ["Oak and Ash, Inc."]),
        ({"type": "array", "items": {"type": "string", "format": "date"}}, "March 3, 2024", ["2024-03-03"]),
        ({"enum": ["paid", "open"]}, "not paid", None),
        ({"type": "string", "format": "date"}, "2024-02-01", "2024-02-01"),
        ({"type": "string", "format": "date"}, "01/02/2024", None),
        ({"type": "string", "format": "date"}, "March 2024", None),
        ({"type": "array", "items": {"type": "integer"}}, "1,200, 35 and 7", [1200, 35, 7]),
        ({"type": "array", "items": {"type": "integer"}, "maxItems": 2}, "1,200, 35 and 7", None),
        ({"type": "string", "pattern": r"^INV-\d+$"}, "INV-204", "INV-204"),
        ({"type": "string", "pattern": r"^INV-\d+$"}, "Order 204", None),
        ({"type": "string", "pattern": "^(a+)+$"}, "a" * 45 + "b", None),
    ],
)
def test_printed_value_converts_to_type_or_is_missing(tmp_path, schema, printed, data):
    assert run_extraction(tmp_path, schema, printed, *make_value_replies(printed)).conclusion.data == data


@pytest.mark.parametrize(
    ("field", "named"),
    [
        ({"type": "number", "multipleOf": 5}, "#/properties/x: 'multipleOf'"),
        ({"type": "string", "pattern": "a(?=b)"}, "#/properties/x: a pattern"),
        (make_table_schema(paid={"type": "boolean"}), "#/properties/x/items: .* first field"),
        (
            make_table_schema(name={"type": "string"}, parts=make_table_schema(name={"type": "string"})),
            "another array of objects",
        ),
        ({"type": "array", "items": {"type": "array", "items": {"type": "string"}}}, "an array holds scalars"),
        ({"$ref": "http://localhost/other.json"}, "must point into"),
        ({"$ref": "#/$defs/absent"}, "must point into"),
        ({"$ref": "#/properties/x/default", "default": {"type": "string"}}, "must point into"),
        ({"$ref": "#/properties/x/items/items", "items": True}, "must point into"),
        ({"$ref": "#/$defs/loop"}, "nested more than"),
        ({"type": ["string", "integer"]}, "exactly one type"),
        ({"type": "text"}, "not valid JSON Schema"),
        ({"type": "object", "properties": {str(n): {"type": "string"} for n in range(21)}}, "more than 20 fields"),
        ({"type": "string", "pattern": "^a{99999999999}$"}, "a pattern must"),
        ({"type": "string", "description": "cars \ud83d"}, "surrogate"),
        ({"type": [{"a": n} for n in range(5000)]}, "more than 1,000 values"),
        ({"$ref": "#/$defs/loop", "type": "object"}, "'type' is given both"),
        ({"type": "string", "anyOf": [{"type": "string"}, {"type": "null"}]}, "'anyOf' is not supported"),
        (True, "exactly one type"),
    ],
)
def test_unsupported_schema_error_names_pointer_and_reason(field, named):
    loop = {"type": "object", "properties": {"again": {"$ref": "#/$defs/loop"}}}
    with pytest.raises(InvalidRequestError, match=named):
        validate_schema({"type": "object", "properties": {"x": field}, "$defs": {"loop": loop}})


@pytest.mark.parametrize(
    ("follow_up", "question"),
    [
        ("and in 2019?", "How many tonnes of pears were picked at High Meadow in 2019?"),
        ("What about Riverside?", "How many tonnes of pears were picked at Riverside in 2025?"),
        ("And plums?", "How many tonnes of plums were picked at High Meadow in 2025?"),
        ("and at the old mill?", "How many tonnes of pears were picked at the old mill in 2025?"),
        ("Tell me the invoice date", "Tell me the invoice date"),
        ("Wer ist der Direktor?", "Wer ist der Direktor?"),
        ("And who signed the report?", "Who signed the report?"),
        (
            "Who manages it?",
            "Who manages it? This follows: How many tonnes of pears were picked at High Meadow in 2025?",
        ),
    ],
)
def test_splice_follow_up_builds_standalone_question(follow_up, question):
    assert splice_follow_up("How many tonnes of pears were picked at High Meadow in 2025?", follow_up).text == question


@pytest.mark.parametrize(
    ("title", "question", "expected"),
    [
        ("Results (in millions)", "What was revenue?", 17_907_000_000),
        ("Results (in millions)", "What was revenue, in billions?", 17.907),
        ("Results (in millions)", "What was revenue, in millions?", 17_907),
        ("Results (Rs. in lakhs)", "What was revenue?", 1_790_700_000),
        ("Results (Rs. in lakhs)", "What was revenue, in crores?", 179.07),
        ("Results", "What was revenue, in lakhs?", 0.17907),
        ("Results of Lakhani Mills", "What was revenue?", 17_907),
    ],
)
def test_a_readers_number_takes_the_scale_of_its_table(tmp_path, title, question, expected):
    rows = [("Item", "2021", "2020"), ("Revenue", "17,907", "15,000"), ("Costs", "9,100", "8,400")]
    corpus, replies = ScriptedCorpus(tmp_path, make_table_pdf(title, rows)), make_value_replies("17,907")
    conclusion = run_policy(
        "single", question, corpus, ScriptedResponder(*replies), schema={"type": "number"}
    ).conclusion
    assert conclusion.data == expected
