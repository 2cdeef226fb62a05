"""Splits labels, sentences and questions into stems that keep their offsets."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from folioscope.text.tokens import extract_terms, fold_text

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_LETTER = rf"(?:[^\W\d_{_UNSPACED}]|[\ufffd\u0300-\u036f])"
_TOKEN = re.compile(
    rf"(?i:\b(?:numbers?|no\.|\#|count)\ of\b|\bper\ cent\b|\bat\ all\b|\bnon-{_LETTER}+)"
    r"|\b[A-Za-z](?:\.[A-Za-z]\b)+\.?|\bNo\."
    rf"|\b[A-Za-z]{{1,2}}&[A-Za-z]\b|{_LETTER}+|\d+(?:[.,]\d+)*|[%$#\u20ac\u00a3\u00a5{_UNSPACED}]"
)
_LETTER_LABEL = re.compile(
    r"\b(?:class|type|grade|group|option|series|site|team|model|product) a\b|\bit (?:dep|team|staff)"
)
_LIGATURE = re.compile("ffi|ffl|ff|fi|fl")
_SYMBOLS = {"%": "percent", "per cent": "percent", "percentage": "percent", "pct": "percent", "#": "number"}
_SYMBOLS |= {"$": "dollar", "usd": "dollar", "\u20ac": "euro", "eur": "euro", "\u00a3": "pound", "gbp": "pound"}
_SYMBOLS |= {"\u00a5": "yen", "no.": "number", "nr": "number", "num": "number"}

_IRREGULAR_VERBS = """
bear:bore,born,borne begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught
choose:chose,chosen come:came dig:dug draw:drew,drawn drink:drank drive:drove,driven eat:ate,eaten fall:fell,fallen
feed:fed find:found fly:flew,flown freeze:froze,frozen get:got give:gave,given go:went,gone grow:grew,grown hang:hung
hold:held keep:kept lay:laid lead:led leave:left lend:lent lose:lost make:made meet:met pay:paid ride:rode
rise:rose,risen run:ran say:said see:saw,seen sell:sold send:sent shoot:shot show:shown sing:sang,sung speak:spoke
spend:spent spin:spun stand:stood steal:stole,stolen take:took,taken teach:taught think:thought throw:threw
weave:wove,woven win:won withdraw:withdrew,withdrawn write:wrote,written
"""
IRREGULAR_VERBS = {
    form: entry.partition(":")[0] for entry in _IRREGULAR_VERBS.split() for form in entry.partition(":")[2].split(",")
}
_IRREGULAR_NOUNS = {"people": "person", "children": "child", "men": "man", "women": "woman", "feet": "foot"}
_UNSTEMMED = frozenset({"employer", "interviewer", "importer", "exporter", "accountant"})
"""Words whose stem is also that of another party or thing, such as "employee"."""

_FUNCTION_WORDS = """
a about across also am among amongst an and any are as at be been being but by can could did do does during for from had
has have he her here him his how i in into is it its many me much my of on onto or our s she so some such t that the
their them then there these they this those throughout to upon was we were what whats when where whereas which while who
whom whose with within you your au aux avec combien dans de des du elle elles en est et il ils l la le les ont par pour
quel quelle quelles quels sont un une das dem den der hat haben im ist und viel viele von wie wurde wurden cuantas
cuantos del el las los \u591a \u5c11 \u4e86 \u7684 \u662f \u51e0 \u5417
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())


class Token(NamedTuple):
    stem: str
    text: str
    start: int
    end: int
    is_content: bool
    """False for a function word. "IT" and the "A" of "Class A" are content."""


def split_tokens(text: str) -> list[Token]:
    tokens = []
    for match in _TOKEN.finditer(text):
        word = match[0]
        stem, is_content = _analyze_word(word)
        if word in ("A", "IT", "I") and not text.isupper():
            is_content = word == "IT" or text[: match.start()].rstrip()[-1:].isalpha() or len(text) == 1
        elif word in ("d", "ll", "m", "re", "ve") and text[match.start() - 1 : match.start()] in ("'", "\u2019"):
            is_content = False
        elif word in ("a", "it") and _LETTER_LABEL.search(text, max(0, match.start() - 9), match.end() + 6):
            is_content = True
        tokens.append(Token(stem, word, match.start(), match.end(), is_content))
    return tokens


def extract_stems(text: str) -> frozenset[str]:
    """Return the stems of all words in `text`, including function words."""
    return frozenset(_analyze_word(word)[0] for word in set(_TOKEN.findall(text)))


def stem_phrase(text: str) -> tuple[str, ...]:
    """Return the stems of the content words in `text`, in order."""
    return tuple(token.stem for token in split_tokens(text) if token.is_content)


def get_acronym_key(letters: Iterable[str]) -> str:
    """Return a stem that an acronym shares with the initials of its expansion, and that no word has."""
    return "^" + "".join(filter(str.isalpha, letters)).lower()


def is_misspelling(first: str, second: str) -> bool:
    """Whether two stems of at least five letters differ by one inserted, deleted or replaced letter."""
    shorter, longer = sorted((first, second), key=len)
    if len(shorter) < 5 or len(longer) - len(shorter) > 1 or first == second or not (first + second).isalpha():
        return False
    index = next((index for index, letter in enumerate(shorter) if letter != longer[index]), len(shorter))
    return shorter[index + (len(shorter) == len(longer)) :] == longer[index + 1 :]


def mask_spans(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Overwrite `spans` with a character that is in no token, so that other offsets stay valid."""
    for start, end in spans:
        text = text[:start] + "~" * (end - start) + text[end:]
    return text


def clear_word_cache() -> None:
    _analyze_word.cache_clear()


@lru_cache(maxsize=100_000)
def _analyze_word(word: str) -> tuple[str, bool]:
    word = word[:-1] if len(word) > 2 and word[:-1].isupper() and word[-1] == "s" else word  # "FAQs"
    word = fold_text(word.replace("\ufffd", "fi"))
    if word in FUNCTION_WORDS or word.endswith(" of"):
        return word, False
    word = _SYMBOLS.get(word, word)
    if word[:1].isdigit():
        return word.replace(",", ""), True
    word = re.sub("[.& -]", "", word)
    word = IRREGULAR_VERBS.get(word) or _IRREGULAR_NOUNS.get(word, word)
    if word.removesuffix("s") in _UNSTEMMED:
        return word.removesuffix("s"), True
    stem = next(iter(extract_terms(word)), word)
    return _LIGATURE.sub("F", stem.rstrip("e") if len(stem) > 5 else stem), True
