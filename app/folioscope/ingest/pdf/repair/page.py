"""Applies all repairs to the text layer of one page."""

from typing import Any

import numpy as np

from folioscope.domain.geometry import Box
from folioscope.domain.pages import Word
from folioscope.ingest.pdf.annotations import list_strike_out_rects
from folioscope.ingest.pdf.characters import PageCharacters, restore_soft_hyphens
from folioscope.ingest.pdf.covered_text import RenderRegion
from folioscope.ingest.pdf.page_objects import PageObjects
from folioscope.ingest.pdf.repair.accents import attach_accents
from folioscope.ingest.pdf.repair.combs import join_comb_cells
from folioscope.ingest.pdf.repair.drawing_order import restore_rows
from folioscope.ingest.pdf.repair.drawn_boxes import add_check_boxes
from folioscope.ingest.pdf.repair.glyph_images import GlyphRenderer
from folioscope.ingest.pdf.repair.glyph_order import rebuild_lines
from folioscope.ingest.pdf.repair.right_to_left import restore_letter_order
from folioscope.ingest.pdf.repair.spacing import join_broken_lines, remove_letter_spacing
from folioscope.ingest.pdf.repair.strike_through import remove_struck_text
from folioscope.ingest.pdf.repair.superscripts import mark_superscripts
from folioscope.ingest.pdf.repair.symbol_fonts import decode_symbol_fonts
from folioscope.ingest.pdf.repair.unmapped_glyphs import recognize_unmapped_glyphs
from folioscope.ingest.pdf.repair.vowel_order import restore_vowel_order
from folioscope.ingest.pdf.text_layer import PageFrame


class PageRepair:
    def __init__(self, page: Any, objects: PageObjects, render: RenderRegion) -> None:
        self._page, self._objects, self._frame = page, objects, PageFrame.from_page(page)
        self._renderer = GlyphRenderer(self._frame, render)
        self.struck_boxes: list[Box] = []
        """The regions of the text that `repair_characters` removed because it is struck through."""

    def repair_characters(self, characters: PageCharacters) -> None:
        """Decoding comes first, since the later repairs test for letters and digits. Reordering must be last."""
        if not len(characters.glyphs):
            return
        characters.blank_rects = np.array(self._objects.list_blank_rects()).reshape(-1, 4)
        restore_soft_hyphens(characters)
        decode_symbol_fonts(characters, self._objects, self._renderer)
        recognize_unmapped_glyphs(characters, self._renderer)
        attach_accents(characters)
        struck_rects = remove_struck_text(characters, self._objects, list_strike_out_rects(self._page))
        self.struck_boxes = [self._frame.convert_rect(*rect) for rect in struck_rects]
        join_broken_lines(characters)
        mark_superscripts(characters)
        join_comb_cells(characters, self._renderer)
        remove_letter_spacing(characters)
        rebuild_lines(characters, self._objects)
        restore_letter_order(characters)

    def repair_words(self, words: list[Word]) -> list[Word]:
        return add_check_boxes(restore_rows(restore_vowel_order(words)), self._objects, self._frame, self._renderer)
