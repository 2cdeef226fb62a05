"""Detects tables whose cells are delimited by ruling lines or shading."""

import bisect
import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from folioscope.structure import lexicon
from folioscope.structure.phrases import Row, TextRun, WordBox, build_phrases, group_rows, merge_phrases
from folioscope.structure.raster import PageRaster, Rule
from folioscope.structure.tables.grid import Cells, Grid, is_data_row, is_numeric_column
from folioscope.structure.tables.line_roles import has_header_style
from folioscope.structure.tables.validation import is_legible

_JOINT_TOLERANCE_PX = 7
_MAX_RULE_PAIR_COUNT = 200_000  # photographs and drawings have more; no table does
_MAX_HEADER_ROW_COUNT = 4


@dataclass
class Lattice:
    """The non-empty rows and columns of a ruled area."""

    rows: list[Cells]
    lines: dict[TextRun, list[Row]]
    """The lines of each cell."""


def find_lattices(phrases: Sequence[TextRun], raster: PageRaster) -> list[Lattice]:
    horizontals = raster.horizontal_rules
    if len(horizontals) < 2 or len(horizontals) * len(raster.vertical_rules) > _MAX_RULE_PAIR_COUNT:
        return []
    tokens = [token for phrase in phrases for token in phrase.tokens]
    lattices = []
    for group_horizontals, group_verticals in _group_connected(horizontals, raster.vertical_rules):
        if lattice := _build_lattice(group_horizontals, group_verticals, tokens):
            lattices.append(lattice)
            used = {token.word_index for cell in lattice.lines for token in cell.tokens}
            tokens = [token for token in tokens if token.word_index not in used]
    return lattices


def is_fully_ruled(lattice: Lattice) -> bool:
    """False if cells hold several values, as when only the header or groups of columns have rules."""
    crowded_count = 0
    for lines in lattice.lines.values():
        value_count = sum(phrase.is_value and not lexicon.is_year(phrase.text) for line in lines for phrase in line)
        has_columns = any(len(line) > 1 and line[-1].is_value and len(line[0].text) > 1 for line in lines)
        crowded_count += value_count if value_count > 1 or has_columns else 0
    merged_count = sum(
        a is b and a is not None and a.is_number
        for upper, lower in itertools.pairwise(lattice.rows)
        for a, b in zip(upper, lower, strict=True)
    )
    spanning = {
        a
        for upper, lower in itertools.pairwise(lattice.rows[1:])
        for a, b in zip(upper, lower, strict=True)
        if a and a is b
    }
    if any(b[0].y0 - a[0].y1 > b[0].size for cell in spanning for a, b in itertools.pairwise(lattice.lines[cell])):
        return False  # labels of several rows without a rule between them
    if any(
        a is b and a and any(len(line) > 1 for line in lattice.lines[a]) for a, b in itertools.pairwise(lattice.rows[0])
    ):
        return False  # several headers in one cell: dark rules are not visible on a dark fill
    if merged_count > 0.3 * len(lattice.lines):
        return False  # the segments of stacked bars
    if len(lattice.rows) <= 3 and all(cell and len(lattice.lines[cell]) > 3 for cell in lattice.rows[-1]):
        return False
    return crowded_count <= 0.2 * len(lattice.lines)


def convert_to_grid(lattice: Lattice, raster: PageRaster) -> Grid | None:
    rows, titles = list(lattice.rows), []
    while (
        len(rows) > 2
        and rows[0][0]
        and set(rows[0]) <= {rows[0][0], None}
        and rows[1][0] is not rows[0][0]
        and not is_data_row(list(filter(None, rows[1])))
    ):
        titles.append(rows[0][0])
        del rows[0]
    if sum(len(set(filter(None, row))) > 1 for row in rows) < 2:
        return None
    header_row_count = _count_header_rows(rows) or int(
        has_header_style([list(filter(None, r)) for r in rows[:3]], raster)
    )
    headers = [
        list(dict.fromkeys(cell for row in rows[:header_row_count] if (cell := row[index])))
        for index in range(len(rows[0]))
    ]
    grid = Grid(headers, rows[header_row_count:], titles)
    _extend_unmerged_headers(grid, rows[:header_row_count])
    return grid if is_legible(grid) else None


def _count_header_rows(rows: Sequence[Cells]) -> int:
    def has_data(row: Cells) -> bool:
        return is_data_row([cell for cell in dict.fromkeys(row) if cell])

    numeric_columns = [
        index
        for index in range(1, len(rows[0]))
        if is_numeric_column([cell for row in rows[max(len(rows) // 2, 1) :] if (cell := row[index])])
    ]
    if rows[0][0] and has_data(rows[0]):
        return 0
    count = 1
    while count < min(len(rows) - 1, _MAX_HEADER_ROW_COUNT):
        above, row = rows[count - 1], rows[count]
        has_subheaders = any(
            above[i] and above[i] is above[i - 1] and row[i] is not row[i - 1] for i in range(1, len(row))
        )
        labels = [cell for index in numeric_columns if (cell := row[index]) and cell is not row[0]]
        has_subheaders &= not (has_data(row) and row[0] is not None and above[0] is above[1])
        if not has_subheaders and (has_data(row) or 2 * len(labels) <= len(numeric_columns)):
            break
        if not has_subheaders and row[0] and above[0] and row[0] is not above[0] and all(above):
            break
        count += 1
    return count


def _extend_unmerged_headers(grid: Grid, header_rows: Sequence[Cells]) -> None:
    """Spreadsheets often put a spanning header in the first of its cells and leave the others empty."""
    for upper, lower in itertools.pairwise(header_rows):
        spanning = next(filter(None, upper[1:]), None)
        for index in range(1, len(upper)):
            spanning = upper[index] or spanning
            if spanning and not upper[index] and (cell := lower[index]):
                is_repeated = sum(other is not None and other.text == cell.text for other in lower) > 1
                if is_repeated:
                    grid.headers[index].insert(grid.headers[index].index(cell), spanning)


def _group_connected(horizontals: Sequence[Rule], verticals: Sequence[Rule]) -> list[tuple[list[Rule], list[Rule]]]:
    groups: list[tuple[set[Rule], list[Rule]]] = []
    for vertical in verticals:
        touched = {
            rule for rule in horizontals if _covers(rule, vertical.position) and _covers(vertical, rule.position)
        }
        if not touched:
            continue
        members = [vertical]
        for group in [group for group in groups if not touched.isdisjoint(group[0])]:
            groups.remove(group)
            touched |= group[0]
            members += group[1]
        groups.append((touched, members))
    return sorted((sorted(touched), sorted(members)) for touched, members in groups if len(touched) > 1)


def _covers(rule: Rule, coordinate: float) -> bool:
    return rule.start - _JOINT_TOLERANCE_PX <= coordinate <= rule.end + _JOINT_TOLERANCE_PX


def _cluster_boundaries(rules: Sequence[Rule], crossing_rules: Sequence[Rule]) -> list[tuple[float, list[Rule]]]:
    """Return each boundary's position and rules. The ends of `crossing_rules` close a table without a frame."""
    longest = sorted(crossing_rules, key=lambda rule: rule.start - rule.end)[:3]
    ends = [
        Rule(statistics.median_high(r.start for r in longest), 0, 0),
        Rule(statistics.median_low(r.end for r in longest), 0, 0),
    ]
    boundaries: list[tuple[float, list[Rule]]] = []
    for rule in sorted([*rules, *ends]):
        if boundaries and rule.position - boundaries[-1][0] <= _JOINT_TOLERANCE_PX + 2:
            boundaries[-1][1].append(rule)
        else:
            boundaries.append((rule.position, [rule]))
    return boundaries


def _assign_cell_ids(
    horizontals: Sequence[Rule], verticals: Sequence[Rule]
) -> tuple[list[float], list[float], list[list[int]]]:
    """Return the x and y boundaries, and for each position an id that the positions of a merged cell share."""
    columns, rows = _cluster_boundaries(verticals, horizontals), _cluster_boundaries(horizontals, verticals)
    xs, ys = [x for x, _ in columns], [y for y, _ in rows]
    ids: list[list[int]] = []
    new_ids = itertools.count()
    for row_index, (top, bottom) in enumerate(itertools.pairwise(ys)):
        middle = (top + bottom) / 2
        cuts = [i for i in range(1, len(xs) - 1) if any(r.start <= middle <= r.end for r in columns[i][1])]
        ids.append([])
        for start, end in itertools.pairwise([0, *cuts, len(xs) - 1] if cuts or len(xs) > 1 else []):
            center = (xs[start] + xs[end]) / 2
            is_closed = row_index == 0 or any(r.start <= center <= r.end for r in rows[row_index][1])
            is_merged = not is_closed and ids[-2].count(ids[-2][start]) == end - start
            ids[-1] += [ids[-2][start] if is_merged else next(new_ids)] * (end - start)
    return xs, ys, ids


def _build_lattice(horizontals: Sequence[Rule], verticals: Sequence[Rule], tokens: Iterable[WordBox]) -> Lattice | None:
    xs, ys, ids = _assign_cell_ids(horizontals, verticals)
    if len(xs) < 3 or len(ys) < 2:
        return None
    cell_tokens: dict[int, list[WordBox]] = defaultdict(list)
    for token in tokens:
        x, y = (token.x0 + token.x1) / 2, (token.y0 + token.y1) / 2
        if xs[0] < x < xs[-1] and ys[0] < y < ys[-1]:
            cell_tokens[ids[bisect.bisect(ys, y) - 1][bisect.bisect(xs, x) - 1]].append(token)
    if _cuts_text(cell_tokens):
        return None
    cells: dict[int, TextRun] = {}
    lines: dict[TextRun, list[Row]] = {}
    for cell_id, members in cell_tokens.items():
        if cell_lines := group_rows(build_phrases(members)):
            cells[cell_id] = merge_phrases([phrase for line in cell_lines for phrase in line])
            lines[cells[cell_id]] = cell_lines
    rows = _remove_redundant([[cells.get(cell_id) for cell_id in row] for row in ids])
    columns = _remove_redundant([list(column) for column in zip(*rows, strict=True)])
    if len(columns) < 2:
        return None
    return Lattice([list(row) for row in zip(*columns, strict=True)], lines)


def _cuts_text(cell_tokens: dict[int, list[WordBox]]) -> bool:
    """Whether cell borders fall on word spaces, as those formed by underlines and the stems of letters do."""
    ordered = sorted((token.word_index, cell_id, token) for cell_id, tokens in cell_tokens.items() for token in tokens)
    cut_count = sum(
        left_id != right_id and left.y1 == right.y1 and 0 < right.x0 - left.x1 < 0.3 * (left.y1 - left.y0)
        for (_, left_id, left), (_, right_id, right) in itertools.pairwise(ordered)
    )
    return cut_count > 0.1 * len(cell_tokens)


def _remove_redundant(rows: list[Cells]) -> list[Cells]:
    """Remove each row that has no cell besides those that it shares with a neighbor."""

    def is_subset(row: Cells, other: Cells) -> bool:
        return all(cell is None or cell is other_cell for cell, other_cell in zip(row, other, strict=True))

    kept: list[Cells] = []
    for row in rows:
        if kept and is_subset(kept[-1], row):
            kept[-1] = row
        elif any(row) and not (kept and is_subset(row, kept[-1])):
            kept.append(row)
    return kept
