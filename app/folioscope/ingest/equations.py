"""Writes OMML and MathML equations as linear text, such as (a+b)/2 and 10^5.

The glyphs of a typeset equation do not say how they relate: a half would be extracted as "1 2".
"""

import re
from typing import Any

_ATOM = re.compile(r"[\d.,]+|[^\W\d_]+|.|\([^()]*\)|", re.DOTALL)
_INVISIBLE_OPERATORS = re.compile("[\u2061-\u2064]")
_OMML_SCRIPTS = ("sSub", "sSup", "sSubSup")
_MATHML_SCRIPTS = {"msub": "_", "munder": "_", "msup": "^", "mover": "^", "msubsup": "_^", "munderover": "_^"}
_MATHML_IGNORED = ("annotation", "annotation-xml", "mphantom")


def linearize_omml(element: Any) -> str:
    name = _get_local_name(element)
    if name == "t":
        return str(element.text or "")
    if name.endswith("Pr") or name == "phant":
        return ""
    children = [(_get_local_name(child), linearize_omml(child)) for child in element.iterchildren("*")]
    parts, arguments = dict(children), [text for child_name, text in children if child_name == "e"]
    base = "".join(arguments)
    scripts = _format_script("_", parts.get("sub", "")) + _format_script("^", parts.get("sup", ""))

    def get_property(property_name: str, default: str) -> str:
        values = element.xpath("*/*[local-name()=$name]/@*[local-name()='val']", name=property_name)
        return str(values[0]) if values else default

    if name == "f":
        numerator, denominator = parts.get("num", ""), parts.get("den", "")
        is_stack = get_property("type", "") == "noBar"
        return f"{numerator}, {denominator}" if is_stack else _format_fraction(numerator, denominator)
    if name == "d":
        return get_property("begChr", "(") + get_property("sepChr", "|").join(arguments) + get_property("endChr", ")")
    formats = {
        **dict.fromkeys(_OMML_SCRIPTS, lambda: base + scripts),
        "sPre": lambda: f" {scripts} {base}",
        "rad": lambda: _format_root(base, parts.get("deg", "")),
        "nary": lambda: f"{get_property('chr', '∫')}{scripts} {base}",
        "func": lambda: f" {parts.get('fName', '')} {base}",
        "limLow": lambda: base + _format_script("_", parts.get("lim", "")),
        "limUpp": lambda: base + _format_script("^", parts.get("lim", "")),
        "acc": lambda: base + get_property("chr", "\u0302"),
        "bar": lambda: f"{_group_operand(base)}\u0305",
        "mr": lambda: ", ".join(arguments),
        **dict.fromkeys(("m", "eqArr", "oMathPara"), lambda: "; ".join(text for _, text in children if text)),
    }
    text = formats[name]() if name in formats else _join_terms([text for _, text in children])
    return " ".join(text.split()) if name in ("oMath", "oMathPara") else text


def linearize_mathml(element: Any) -> str:
    name = _get_local_name(element)
    if name in _MATHML_IGNORED:
        return ""
    parts = [linearize_mathml(child) for child in element.iterchildren("*")]
    first, second, *_ = *parts, "", ""
    if name in _MATHML_SCRIPTS:
        return first + "".join(map(_format_script, _MATHML_SCRIPTS[name], parts[1:]))
    if name == "mfrac":
        return _format_fraction(first, second)
    if name in ("msqrt", "mroot"):
        return _format_root(first, second) if name == "mroot" else _format_root(_join_terms(parts), "")
    if name == "mfenced":
        return f"{element.get('open', '(')}{', '.join(parts)}{element.get('close', ')')}"
    if name in ("mtable", "mtr"):
        return ("; " if name == "mtable" else ", ").join(parts)
    return _join_terms(parts) if parts else _INVISIBLE_OPERATORS.sub(" ", element.text or "").strip("\n\t")


def _get_local_name(element: Any) -> str:
    return re.split("[}:]", element.tag)[-1]


def _join_terms(terms: list[str]) -> str:
    """A space keeps a term out of the adjacent exponent or fraction: 2 1/2 is not 21/2."""
    text = previous = ""
    for term in filter(None, terms):
        is_adjacent = text[-1:].isalnum() and term[0].isalnum()
        needs_space = is_adjacent and ("/" in term[1:] or re.search(r".[/^_√]|√.", previous))
        text, previous = f"{text} {term}" if needs_space else text + term, term
    return text


def _group_operand(text: str) -> str:
    return text if _ATOM.fullmatch(text := text.strip()) else f"({text})"


def _format_script(operator: str, text: str) -> str:
    return operator + _group_operand(text) if text.strip() else ""


def _format_fraction(numerator: str, denominator: str) -> str:
    return f"{_group_operand(numerator)}/{_group_operand(denominator)}"


def _format_root(radicand: str, degree: str) -> str:
    return f"{_group_operand(radicand)}^(1/{degree})" if degree.strip() else f"√{_group_operand(radicand)}"
