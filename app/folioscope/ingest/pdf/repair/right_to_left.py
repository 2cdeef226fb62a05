"""Restores the order of the letters in Arabic and Hebrew words."""

import itertools
import re

from folioscope.ingest.pdf.characters import LEFT, RIGHT, PageCharacters

RIGHT_TO_LEFT_CHAR = re.compile("[\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")  # no digits
_WORD = re.compile(f"{RIGHT_TO_LEFT_CHAR.pattern}{{2,}}")
# PDFium decomposes the presentation forms of these ligatures itself, in the correct order.
_DECOMPOSED_LIGATURE = re.compile("\u0644[\u0622\u0623\u0625\u0627]|\u0627?\u0644\u0644\u0647")


def restore_letter_order(characters: PageCharacters) -> None:
    """PDFium reverses the letters of a ligature, and those of a whole word beside a Latin word or a vowel mark."""
    text = characters.text
    if not RIGHT_TO_LEFT_CHAR.search(text):
        return
    centers = ((characters.ink[:, LEFT] + characters.ink[:, RIGHT]) / 2).tolist()
    for word in _WORD.finditer(text):
        indexes = range(*word.span())
        letters = [index for index in indexes if text[index].isalpha()]
        glyphs = [list(group) for _, group in itertools.groupby(letters, centers.__getitem__)]
        # The outlines of adjacent letters overlap, so a single step to the right is no evidence.
        steps = [centers[after[0]] > centers[before[0]] for before, after in itertools.pairwise(glyphs)]
        if 2 * sum(steps) > len(steps):
            glyphs.sort(key=lambda glyph: -centers[glyph[0]])
        for glyph in glyphs:
            if not _DECOMPOSED_LIGATURE.fullmatch("".join(text[index] for index in glyph)):
                glyph.reverse()
        if list(itertools.chain(*glyphs)) != letters:
            for mark in sorted(set(indexes) - set(letters)):
                min(glyphs, key=lambda glyph: abs(centers[glyph[0]] - centers[mark])).append(mark)
            characters.order[slice(*word.span())] = list(itertools.chain(*glyphs))
