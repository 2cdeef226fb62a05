"""Combines the structures of a document's pages: continued tables, running text, section paths and the outline."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from folioscope.domain.elements import (
    Chart,
    DocumentStructure,
    Fact,
    Figure,
    OutlineEntry,
    PageStructure,
    Table,
    TextBlock,
)
from folioscope.structure.headings import Bookmark, assign_levels, mark_running_text
from folioscope.structure.page import STRUCTURE_VERSION
from folioscope.structure.phrases import compute_overlap
from folioscope.structure.tables.continuation import join_continued_tables

_Element = TypeVar("_Element", Table, Chart, Figure, Fact)


def build_document_structure(pages: Iterable[PageStructure], bookmarks: Sequence[Bookmark] = ()) -> DocumentStructure:
    """`pages` are results of `extract_page_structure`. They can be any subset of the document's pages."""
    ordered = mark_running_text(sorted(pages, key=lambda page: page.page))
    ordered = assign_levels(join_continued_tables(ordered), bookmarks)
    headings: list[TextBlock] = []
    located = []
    for index, page in enumerate(ordered):
        if index and page.page != ordered[index - 1].page + 1:
            headings.clear()  # the missing pages can start other sections
        located.append(_assign_section_paths(page, headings))
    return DocumentStructure(version=STRUCTURE_VERSION, pages=tuple(located), outline=_build_outline(located))


def find_preceding_index(blocks: Sequence[TextBlock], element: Table | Chart | Figure | Fact) -> int:
    """Return the index of the block that `element` follows in reading order, or -1 if it starts the page."""
    box = element.box
    above = [index for index, block in enumerate(blocks) if block.box.center[1] < box.y0 and block.kind != "header"]
    in_column = [i for i in above if compute_overlap(blocks[i].box.x0, blocks[i].box.x1, box.x0, box.x1) > 0]
    return max(in_column or above, key=lambda index: blocks[index].box.y1, default=-1)


def _assign_section_paths(page: PageStructure, headings: list[TextBlock]) -> PageStructure:
    """`headings` is the stack of open sections, which this call advances to the end of `page`."""
    paths = {-1: tuple(heading.text for heading in headings)}
    blocks = []
    for index, block in enumerate(page.blocks):
        while block.level and headings and (headings[-1].level or 0) >= block.level:
            headings.pop()
        blocks.append(block.model_copy(update={"section_path": tuple(heading.text for heading in headings)}))
        headings += [block] if block.level else []
        paths[index] = tuple(heading.text for heading in headings)

    def locate(element: _Element) -> _Element:
        path = paths[find_preceding_index(page.blocks, element)]
        if isinstance(element, Table | Chart):
            facts = tuple(fact.model_copy(update={"section_path": path}) for fact in element.facts)
            return element.model_copy(update={"section_path": path, "facts": facts})
        return element.model_copy(update={"section_path": path})

    located = {name: tuple(map(locate, getattr(page, name))) for name in ("tables", "charts", "figures", "fields")}
    return page.model_copy(update={"blocks": tuple(blocks), **located})


def _build_outline(pages: Sequence[PageStructure]) -> tuple[OutlineEntry, ...]:
    entries: list[OutlineEntry] = []
    open_sections: list[int] = []
    table_indexes: dict[str, int] = {}
    for page in pages:
        for element in list_elements(page):
            if isinstance(element, TextBlock) and element.level:
                open_sections = [index for index in open_sections if entries[index].level < element.level]
                open_sections.append(len(entries))
                entries.append(_create_entry(element, element.level))
            elif isinstance(element, Table) and element.id in table_indexes:
                index = table_indexes[element.id]
                entries[index] = entries[index].model_copy(update={"last_page": page.page})
            elif isinstance(element, Table | Figure):
                table_indexes[element.id] = len(entries)
                entries.append(_create_entry(element, entries[open_sections[-1]].level + 1 if open_sections else 1))
            elif isinstance(element, TextBlock) and element.kind in ("header", "footer"):
                continue
            for index in (index for index in open_sections if entries[index].last_page != page.page):
                entries[index] = entries[index].model_copy(update={"last_page": page.page})
    return tuple(entries)


def list_elements(page: PageStructure) -> list[TextBlock | Table | Chart | Figure]:
    """Return the blocks, tables, charts and figures of `page` in reading order."""
    others: list[Table | Chart | Figure] = [*page.tables, *page.charts, *page.figures]
    keyed: list[tuple[tuple[int, float], TextBlock | Table | Chart | Figure]] = [
        ((index, -1.0), block) for index, block in enumerate(page.blocks)
    ]
    keyed += [((find_preceding_index(page.blocks, element), element.box.y0), element) for element in others]
    return [element for _, element in sorted(keyed, key=lambda item: item[0])]


def _create_entry(element: TextBlock | Table | Figure, level: int) -> OutlineEntry:
    page, box = element.page, element.box
    if isinstance(element, TextBlock):
        return OutlineEntry(kind="section", title=element.text, level=level, page=page, last_page=page, box=box)
    label = element.title if isinstance(element, Table) else element.caption
    return OutlineEntry(
        kind="table" if isinstance(element, Table) else "figure",
        title=label.text if label else "",
        level=level,
        page=page,
        last_page=page,
        box=box,
        element_id=element.id,
    )
