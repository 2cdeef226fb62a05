import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from folioscope.agent.evidence.allocation import allocate_pixels
from folioscope.agent.evidence.memory import MemoryItem, SearchNode, compute_energies, format_nodes
from folioscope.agent.policies.taec.admission import admit_hits
from folioscope.domain.answers import LedgerEntry
from folioscope.domain.corpus import Hit, PageRegion
from folioscope.domain.geometry import WHOLE_PAGE, Box, Size
from folioscope.domain.pages import PageRef
from tests.agent.scripted import (
    ScriptedCorpus,
    ScriptedResponder,
    list_decisions,
    make_claim,
    run_policy,
)

SLOTS = {"wheat price": 0.0, "barley price": 0.0}


def make_hit(page, text, score):
    source = PageRef(document_id="d", document_name="d", version_id="v", page=page)
    return Hit(source=source, score=score, region=WHOLE_PAGE, text=text, size=Size(10, 10), line_height=0.1)


def make_memory_item(priority, box=WHOLE_PAGE):
    return MemoryItem(
        LedgerEntry(number=1, spot=PageRegion.from_hit(make_hit(1, "", 0)).with_box(box), observation="Seen."),
        priority,
        0.5,
    )


def make_review(*notes, action="answer", outcome="open", summary="", **fields):
    notes = [{"image": image, "observation": text, "priority": priority} for image, text, priority in notes]
    return {"notes": notes, "summary": summary, "outcome": outcome, "action": action, **fields}


def test_admission_prefers_open_slot_to_higher_ranked_duplicate():
    hits = [
        make_hit(1, "wheat price", 1.0),
        make_hit(2, "wheat price", 0.9),
        make_hit(3, "barley price", 0.7),
        make_hit(4, "rain", 0),
    ]
    assert [page.hit.source.page for page in admit_hits(hits, SLOTS, 2)] == [1, 3]
    assert [page.hit.source.page for page in admit_hits(hits, dict.fromkeys(SLOTS, 1.0), 2)] == [1, 2]


@given(
    st.lists(st.tuples(st.lists(st.sampled_from(["wheat", "barley", "price", "rain"])), st.floats(-9, 9)), max_size=25),
    st.integers(1, 5),
)
def test_admission_keeps_top_hit_and_returns_distinct_pages(captions, count):
    hits = [make_hit(page, " ".join(words), score) for page, (words, score) in enumerate(captions)]
    admitted = [page.hit.source.page for page in admit_hits(hits, SLOTS, count)]
    assert len(set(admitted)) == len(admitted) == min(count, len(hits))
    assert admitted[:1] == [0][: len(hits)]


def test_compute_energies_matches_formula():
    graph = [
        SearchNode(0, "a", "", "open", (make_memory_item(5), make_memory_item(5, Box(0, 0, 0.5, 0.5)))),
        SearchNode(1, "b", "", "open", (make_memory_item(2), make_memory_item(4))),
        SearchNode(1, "c", "", "failed", ()),
    ]
    second = [0.4 * math.exp(-0.1), 0.8 * math.exp(-0.1)]
    first = [3 * math.exp(-2 * decay) + 0.3 * sum(second) / 2 for decay in (0.1, 0.05)]  # a crop decays more slowly
    assert [energy for _, energy in compute_energies(graph)] == pytest.approx(first + second)


def test_format_nodes_compresses_older_nodes_by_outcome():
    graph = [
        SearchNode(0, "q", "First. Second.", outcome, (make_memory_item(3),))
        for outcome in ("open", "resolved", "failed", "failed")
    ]
    descriptions = [line.split('"q": ')[1] for line in format_nodes(graph, adaptive=True)]
    assert descriptions == [
        "First. Second. [entry 1] Seen.",
        "First.",
        "nothing useful.",
        "First. Second. [entry 1] Seen.",
    ]
    assert all("Second." in line for line in format_nodes(graph, adaptive=False))


@given(st.lists(st.tuples(st.floats(0.01, 30), st.floats(0, 1)), min_size=1, max_size=5), st.integers(0, 10**6))
def test_allocation_uses_budget_and_is_monotonic_in_energy_and_detail(items, context_chars):
    allocations = allocate_pixels(*zip(*items, strict=True), 600_000, context_chars)
    assert 600_000 - 6 <= sum(allocations) <= 1_200_000
    for (energy, detail), pixels in zip(items, allocations, strict=True):
        assert all(
            pixels >= other for (e, d), other in zip(items, allocations, strict=True) if energy >= e and detail >= d
        )


def test_second_search_includes_memory_and_chain_is_ordered_by_energy(tmp_path):
    corpus = ScriptedCorpus(
        tmp_path, ["Wheat price: 210", *[f"Rain {n}" for n in range(5)], "Barley price: 180"], {"barley": [1, 7]}
    )
    script = ScriptedResponder(
        {"slots": list(SLOTS)},
        make_review((1, "The wheat price is 210.", 3), (3, "Wet.", 1), action="search", query="barley", after=1),
        make_review((1, "The barley price is 180.", 5)),
        {"claims": [make_claim("Barley costs 180.", "180", 3)], "answer": "Barley, at 180"},
    )
    trajectory = run_policy("taec", "Is wheat or barley cheaper?", corpus, script)

    assert [note.source.page for note in list_decisions(trajectory, "admitted")] == [1, 2, 3, 4, 5, 7]
    assert all(image.size.pixels <= 300_000 for image in script.images[1])
    strong, weak, _ = script.images[2]
    assert strong.size.pixels > 2 * weak.size.pixels
    assert "No note covers these yet: barley price" in script.texts[2]
    assert (trajectory.conclusion.status, trajectory.conclusion.chain) == ("answered", (1, 3, 2))


def test_generated_caption_admits_image_only_page(tmp_path):
    corpus = ScriptedCorpus(tmp_path, ["Wheat price and rain, in forty letters or more"] * 2 + [""] + ["Rain " * 9] * 6)
    script = ScriptedResponder({"slots": list(SLOTS)}, "A chart of the barley price.", make_review())
    trajectory = run_policy("taec", "Prices?", corpus, script, caption_pictures=True, max_images=4)
    assert [note.source.page for note in list_decisions(trajectory, "admitted")] == [1, 3]
    assert list_decisions(trajectory, "admitted")[1].text == "Slot support 0.75."
