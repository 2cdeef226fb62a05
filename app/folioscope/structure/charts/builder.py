"""Converts a plot to a `Chart` whose points carry their category, series, unit and scale."""

from collections import Counter

from folioscope.domain.elements import Chart, Fact
from folioscope.domain.geometry import Size
from folioscope.structure import lexicon
from folioscope.structure.charts.plot import Plot
from folioscope.structure.phrases import convert_to_page_box
from folioscope.structure.titles import Titles
from folioscope.structure.units import find_value_unit, merge_measures


def build_chart(plot: Plot, titles: Titles, page: int, size: Size, chart_id: str) -> Chart:
    points = [(point, point.category) for point in plot.points if point.category]
    categories = {category: category.to_label(page) for _, category in points}
    series = {point.series: point.series.to_label(page) for point, _ in points if point.series}
    context = (*titles.context, *([plot.value_title.to_label(page)] if plot.value_title else []))
    notes = [label.text for label in (*reversed(context), titles.title) if label]
    key_counts = Counter(
        (category.text, point.series and point.series.text, point.is_total) for point, category in points
    )
    printed_unit = next(filter(None, (find_value_unit(point.value.text) for point, _ in points)), None)
    facts = []
    for point, category in points:
        measure = merge_measures([*([point.series.text] if point.series else []), *notes])
        unit = find_value_unit(point.value.text) or printed_unit or measure.unit
        is_duplicate = key_counts[category.text, point.series and point.series.text, point.is_total] > 1
        facts.append(
            Fact(
                kind="point",
                text=point.value.get_clean_text(),
                box=point.value.get_page_box(),
                page=page,
                row_labels=(categories[category],),
                column_labels=(series[point.series],) if point.series else (),
                row_dimensions=(plot.category_title.to_label(page),) if plot.category_title else (),
                title=titles.title,
                context=context,
                unit=unit,
                scale=1 if unit == "%" or point.value.text[-1].isalpha() else measure.scale or 1,
                container_id=chart_id,
                row_index=list(categories).index(category),
                column_index=list(series).index(point.series) if point.series else len(series),
                is_total=point.is_total or lexicon.is_total(category.text),
                is_ambiguous=point.is_ambiguous or is_duplicate,
            )
        )

    return Chart(
        id=chart_id,
        kind=plot.kind,
        page=page,
        box=convert_to_page_box(plot.bounds, size),
        title=titles.title,
        context=context,
        categories=tuple(categories.values()),
        series=tuple(series.values()),
        facts=tuple(facts),
    )
