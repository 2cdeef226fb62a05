import contextlib
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from folioscope.agent.verification.arithmetic import CalculationError, evaluate_expression, parse_operand

OPERANDS = {"c1": Decimal("0.1"), "c2": Decimal("0.2"), "c3": Decimal(1500)}


@pytest.mark.parametrize(
    ("printed", "number"),
    [
        ("$1,234.5", "1234.5"),
        ("12%", "12"),
        ("(87)", "-87"),
        ("-$3", "-3"),
        ("\u22124.5 points", "-4.5"),
        ("2 846", "2846"),
        (".5", "0.5"),
        ("$4.2M", "4200000"),
        ("4.2bn", "4200000000"),
        ("\u20ac12k", "12000"),
        ("$4m", "4000000"),
        ("4 m", "4"),
        ("\u20135", "-5"),
        ("FY-2023", "2023"),
        ("(12%)", "-12"),
        ("(87) million", "-87000000"),
        ("$(4)m", "-4000000"),
        ("-US$1,250", "-1250"),
        ("-EUR 4.2m", "-4200000"),
        ("$4.2MM", "4200000"),
        ("a $4.2-million deal", "4200000"),
        ("$1.2T", "1200000000000"),
        ("form 10-K", "10"),
        ("sixty (60) days", "60"),
    ],
)
def test_printed_operand_is_parsed(printed, number):
    assert parse_operand("c1", printed).value == Decimal(number)


@pytest.mark.parametrize("printed", ["none", "3 to 5", "1.234,56", "12,5", "0,125"])
def test_ambiguous_operand_is_rejected(printed):
    with pytest.raises(CalculationError):
        parse_operand("c1", printed)


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("c1 + c2", "0.3"),
        ("c3 * 2", "3000"),
        ("abs(c1 - c2)", "0.1"),
        ("c1 / 8", "0.0125"),
    ],
)
def test_arithmetic_is_decimal(expression, result):
    assert evaluate_expression(expression, OPERANDS) == Decimal(result)


@pytest.mark.parametrize(
    "expression",
    [
        "__import__('os')",
        "c1.real",
        "c9",
        "c1 / 0",
        "c1 + 4817",
        "c3 ** c3 ** c3",
        "round(c1, 2)",
        "min()",
        "c1 +",
        "(" * 250,
    ],
)
def test_unsupported_expression_is_rejected(expression):
    with pytest.raises(CalculationError):
        evaluate_expression(expression, OPERANDS)


def test_operand_with_too_many_digits_is_rejected():
    with pytest.raises(CalculationError, match="more than 100 digits"):
        parse_operand("c1", "1." + "7" * 100)


@given(st.lists(st.sampled_from([*"+-*/(),\x00", "c1", "c3", "**", "round", "min", "2", "1e9", "1000"]), max_size=12))
def test_any_expression_returns_number_or_raises_calculation_error(pieces):
    with contextlib.suppress(CalculationError):
        assert evaluate_expression(" ".join(pieces), OPERANDS).is_finite()
