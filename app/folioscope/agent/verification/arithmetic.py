"""Evaluates arithmetic over cited operands by walking the syntax tree. No model computes, and no code is executed."""

import ast
import operator
import re
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal, DecimalException

from folioscope.text.numbers import Quantity, parse_quantity

MAX_EXPRESSION_CHARS = 300
_MAX_MAGNITUDE = 20
_MAX_OPERAND_DIGITS = 100  # a fractional power is computed at the precision of its base, in superquadratic time
_BINARY_OPERATORS: dict[type, Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_FUNCTIONS: dict[str, Callable[..., Decimal]] = {"abs": abs, "min": min, "max": max}
_ALLOWED_CONSTANTS = {*range(13), 24, 52, 60, 100, 360, 365, 1000, 10**6, 10**9}  # counts, calendars and scales


class CalculationError(ValueError):
    """The message is sent to the reader with the retry."""


def parse_operand(name: str, text: str) -> Quantity:
    if (quantity := parse_quantity(text, include_words=not re.search(r"\d", text))) is None:
        raise CalculationError(f"The value {text!r} of {name} must hold exactly one number, as it is printed.")
    if quantity.has_decimal_comma:  # "3,5" is locale-dependent
        raise CalculationError(f"Write the value {text!r} of {name} with a decimal point.")
    if sum(map(str.isdigit, f"{quantity.number:f}")) > _MAX_OPERAND_DIGITS:
        raise CalculationError(f"The operand {name} has more than {_MAX_OPERAND_DIGITS} digits.")
    return quantity


def evaluate_expression(
    expression: str, operands: Mapping[str, Decimal], constants: Collection[Decimal] = ()
) -> Decimal:
    """`constants` are the numbers that `expression` may have besides counts, calendars and scales."""
    if len(expression) > MAX_EXPRESSION_CHARS:
        raise CalculationError("The expression is too long.")

    def evaluate_node(node: ast.expr) -> Decimal:
        match node:
            case ast.Name(id=name) if name in operands:
                return operands[name]
            case ast.Constant(value=int(number) | float(number)):
                if number not in _ALLOWED_CONSTANTS and Decimal(str(number)) not in constants:
                    raise CalculationError(f"The number {number} must be an operand with a source.")
                return Decimal(str(number))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -evaluate_node(operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _BINARY_OPERATORS:
                return _BINARY_OPERATORS[type(op)](evaluate_node(left), evaluate_node(right))
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in _FUNCTIONS:
                return _FUNCTIONS[name](*map(evaluate_node, arguments))
        raise CalculationError("Use only the operands' names, + - * / **, abs, min and max.")

    try:
        result = evaluate_node(ast.parse(expression.strip(), mode="eval").body)
    except (SyntaxError, DecimalException, TypeError, RecursionError, OverflowError) as error:
        raise CalculationError("The expression cannot be worked out.") from error
    if not result.is_finite() or (result and abs(result.adjusted()) > _MAX_MAGNITUDE):
        raise CalculationError("The result is out of range.")
    return result


def substitute_operands(expression: str, texts: Mapping[str, str]) -> str:
    def get_text(name: re.Match[str]) -> str:
        text = texts.get(name[0], name[0])
        return f"({text})" if text.startswith("-") else text

    return re.sub(r"\b[^\W\d]\w*", get_text, expression)
