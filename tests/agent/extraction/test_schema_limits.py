import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from folioscope.agent.extraction import schema as schema_module
from folioscope.agent.extraction.pattern_size import estimate_pattern_size
from folioscope.agent.extraction.schema_validation import validate_schema
from folioscope.domain.errors import InvalidRequestError
from tests.agent.extraction.test_extractor import make_object_schema


def make_string_schema(**keywords):
    return {"type": "string", **keywords}


@pytest.mark.parametrize(
    ("pattern", "size"),
    [
        (r"^INV-\d{4}$", 8),
        (r"(ab|c){2,10}", 30),
        (r"((a{10}){10}){ 10 }", 1000),
        (r"a{10}{10}", 100),
        (r"[\w.]{5}\p{L}", 120),
        (r"[]{(]{3}\(\x{1000}", 5),
        (r"[[:alpha:]]{7}", 7),
        (r"(?i)[a-z]{7}", 8),
        (r"(?i)\p{Any}", 271),
    ],
)
def test_a_pattern_is_sized_with_its_repetitions_expanded(pattern, size):
    assert estimate_pattern_size(pattern) == size


@pytest.mark.parametrize(
    "pattern",
    [
        r"\w" * 330_000,
        r"\w" * 400,
        "(?i)" + r"\p{Any}" * 400,
        "(?i)" + r"\p{Any}" * 40,
        "(?i)" + "[ -\U0010ffff]" * 40,
        r"(?i)[\s\S" + "~~a" * 40 + "]",
        r"((.?){100}){100}",
        r"(?x)\w {200} #",
        r"[[[\Sa]a]a]",
    ],
    ids=lambda pattern: ascii(pattern[:20]),
)
def test_an_expensive_pattern_is_refused_without_being_compiled(monkeypatch, pattern):
    monkeypatch.setattr(schema_module, "SchemaValidator", lambda _: pytest.fail("the pattern was compiled"))
    with pytest.raises(InvalidRequestError, match="pattern"):
        validate_schema(make_string_schema(pattern=pattern))


@pytest.mark.parametrize(
    "pattern",
    [
        r"^[\w.+-]{1,64}@[\w.-]{1,100}$",
        r"^[A-Z]{2}\d{2}[A-Z0-9]{11,30}$",
        r"(?i)^[\p{L} '-]+$",
        r"^https?://.{1,2048}$",
        r"^(?P<year>\d{4})-(?:0[1-9]|1[0-2])$",
    ],
)
def test_a_common_pattern_is_accepted_on_every_field(pattern):
    schema = make_object_schema(**{f"field{n}": make_string_schema(pattern=pattern) for n in range(20)})
    validate_schema(schema)
    assert len({id(field.matcher) for field in schema_module.parse_schema(schema).iter_fields()}) == 1


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        (
            make_object_schema(**{f"f{n}": make_string_schema(pattern=rf"{n}\w{{30}}") for n in range(20)}),
            "sizes total",
        ),
        (make_string_schema(description="Ab. " * 2000 + "What?"), "#/description: a string has 8,005"),
        (make_string_schema(enum=[f"{n}" + "a" * 100 for n in range(50)]), "description and enum"),
        ({"type": "integer", "enum": [10**3000, 10**3001]}, "description and enum"),
        (make_string_schema(enum=[f"{n}" + "a" * 200 for n in range(900)]), "over 100,000"),
        (make_object_schema(**{"a" * 4001: make_string_schema()}), "a property name"),
        (
            make_object_schema(**{"a" * 3000: make_object_schema(**{"b" * 3000: make_string_schema()})}),
            "property names",
        ),
        (
            {"type": "array", "description": "a" * 3000, "items": make_string_schema(description="b" * 3000)},
            "#/items: its property names",
        ),
    ],
)
def test_a_schema_over_a_limit_is_refused_but_a_stored_one_is_parsed(schema, reason):
    with pytest.raises(InvalidRequestError, match=reason):
        validate_schema(schema)
    assert schema_module.parse_schema(schema).kind == schema["type"]


def test_a_long_invalid_type_list_is_refused_before_the_metaschema_check(monkeypatch):
    monkeypatch.delattr("jsonschema.Draft202012Validator.check_schema")
    with pytest.raises(InvalidRequestError, match="#/type: it is not valid"):
        validate_schema({"type": [{"a": n} for n in range(400)]})


def test_a_long_description_and_a_long_enum_within_the_limits_are_accepted():
    countries = make_string_schema(enum=[f"The country with the number {n}" for n in range(900)])
    validate_schema(make_object_schema(country=countries, total=make_string_schema(description="a" * 3999 + "?")))


@given(st.lists(st.sampled_from([*"()[]{}\\^,|?-9a ", "(?i)", r"\w", r"\p", "[:", ":]"]), max_size=12).map("".join))
def test_any_pattern_is_compiled_or_refused(pattern):
    with contextlib.suppress(InvalidRequestError):
        validate_schema(schema := make_string_schema(pattern=pattern))
        assert schema_module.parse_schema(schema).is_valid("a") in (True, False)


@pytest.mark.parametrize(("name", "token"), [("a/b~c", "a~1b~0c"), ("%delta", "%delta"), ("Page[int]", "Page[int]")])
def test_reference_resolves_names_with_special_characters(name, token):
    schema = {"$ref": f"#/$defs/{token}", "$defs": {name: {"type": "integer"}}}
    assert schema_module.parse_schema(schema).kind == "integer"
