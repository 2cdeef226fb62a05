import pytest

from folioscope.agent.verification.arithmetic import CalculationError
from folioscope.agent.verification.calculations import CalculationRequest, evaluate_calculations, insert_results

CLAIMS = [
    ("Debt was $17,907 million.", "17,907"),
    ("Cash was $1.2 billion.", "$1.2 billion"),
    ("Interest was $(395) million.", "(395)"),
    ("The firm had 48 shops.", "48"),
    ("Sales were 9,100.", "9,100"),
]


def calculate(expression, unit="", decimals=-1, question=""):
    request = CalculationRequest(name="result", expression=expression, unit=unit, decimals=decimals)
    return evaluate_calculations([request], CLAIMS, question)[0]


@pytest.mark.parametrize(
    ("expression", "unit", "decimals", "expected"),
    [
        ("c1 - c2", "$ million", -1, "$16,707 million"),
        ("c1 - c2", "USD billions", 1, "USD 16.7 billion"),
        ("c1 - c2", "", -1, "16,707 million"),
        ("c2 - c1", "$", -1, "-$16,707 million"),
        ("c1 / abs(c3)", "times", 1, "45.3 times"),
        ("c2 / c1 * 100", "%", 3, "6.701%"),
        ("c1 / c4", "$ million", 0, "$373 million"),
        ("c4 / c5 / c5", "", -1, "0.00000058"),
        ("c4 / 96", "", 0, None),
    ],
)
def test_result_has_its_scale_unit_and_rounding(expression, unit, decimals, expected):
    question = "What is the share of 96 shops?"
    assert calculate(expression, unit, decimals, question).result == (expected or "1")


def test_expression_shows_operands_with_scale_and_sign():
    assert calculate("c1 - c3").expression == "17,907 million - (-395 million)"


def test_later_calculation_uses_unrounded_earlier_result():
    requests = [
        CalculationRequest(name="net debt", expression="c1 - c2", unit="$ billion", decimals=0),
        CalculationRequest(name="per shop", expression="r1 / c4", unit="$ million"),
    ]
    calculations = evaluate_calculations(requests, CLAIMS, "")
    assert [item.result for item in calculations] == ["$17 billion", "$348.06 million"]


@pytest.mark.parametrize(
    ("expression", "unit", "message"),
    [
        ("c1 / 1000", "billion", "Do not convert"),
        ("c5 * 2", "million", "no claim's text states the scale"),
        ("c1 + c5", "", "Only some operands"),
        ("c4 / 96", "", "must be an operand"),
        ("2 + 2", "", "must use the values"),
    ],
)
def test_unsound_calculation_is_rejected(expression, unit, message):
    with pytest.raises(CalculationError, match=message):
        calculate(expression, unit)


@pytest.mark.parametrize("template", ["It is {r1}.", "It is ${r1} million.", "It is {r1} million."])
def test_unit_beside_placeholder_is_not_repeated(template):
    assert insert_results(template, [calculate("c1 - c2", "$ million")]) == "It is $16,707 million."


def test_placeholder_without_calculation_is_rejected():
    with pytest.raises(CalculationError, match="r2"):
        insert_results("{r2}", [calculate("c1 - c2")])
