"""Estimates the cost of a regular expression before it is compiled, since the engine has no configurable size limit.

The unit is one literal character after counted repetitions are expanded. Compile time, memory and the worst-case match
time per input character are proportional to it.
"""

import re

_UNICODE_CLASS_SIZE = 20
_CASE_FOLDING_SIZE = 250  # the engine folds a class one code point at a time
_TOKEN = re.compile(
    r"(?P<open>\((?:\?(?P<flags>[a-zA-Z-]*))?)|(?P<close>\))"
    r"|\{(?P<bounds>[\d\s,]+)\}"
    r"|(?P<operator>[*+?|^$])"
    r"|\\[pPxuU]\{[^{}]*\}|\\."
    r"|\[\^?+\]?+(?:(?<!-)\[:\^?[a-z]+:\]|\\.|[^\[\]\\])*+\]"
    r"|.",
    re.DOTALL,
)
_UNICODE_CLASS = re.compile(r"\\[wWpP]")
_NON_ASCII_ITEM = re.compile(r"\\[xuUdDsS]|[^\x00-\x7f]")
_LARGE_CLASS_ITEM = re.compile(r"\\[pPWDSxuU]|\[:\^|[^\x00-\u2fff]")
_CASE_FOLDING_STEP = re.compile(r"\\[pP]|\[|&&|--|~~")


class UnsupportedPatternError(ValueError):
    """The pattern uses syntax that is not part of JSON Schema and whose size cannot be estimated."""


def estimate_pattern_size(pattern: str) -> int:
    """Syntax errors are left for the engine to report."""
    groups: list[list[int]] = [[0]]  # the sizes of the items in each open group
    ignores_case, case_folding_size = False, 0
    for token in _TOKEN.finditer(pattern):
        if token["open"]:
            if "x" in (flags := token["flags"] or ""):
                raise UnsupportedPatternError("the flag x is not supported")
            ignores_case |= "i" in flags
            groups.append([0])
        elif token["close"] and len(groups) > 1:
            group_size = max(1, sum(groups.pop()))
            groups[-1].append(group_size)
        elif token["bounds"]:
            groups[-1][-1] *= max([1, *map(int, re.findall(r"\d+", token["bounds"]))])
        elif token[0] == "[":
            raise UnsupportedPatternError("a character class must be closed, and a [ inside it must be escaped")
        elif not token["operator"]:
            groups[-1].append(_estimate_atom_size(token[0]))
            if ignores_case and _LARGE_CLASS_ITEM.search(token[0]):
                case_folding_size += _CASE_FOLDING_SIZE * len(_CASE_FOLDING_STEP.findall(token[0]))
    return sum(map(sum, groups)) + case_folding_size


def _estimate_atom_size(atom: str) -> int:
    unicode_size = _UNICODE_CLASS_SIZE * len(_UNICODE_CLASS.findall(atom))
    return max(1, unicode_size + len(_NON_ASCII_ITEM.findall(atom)))
