"""The versions that a question is bound to, when one changes state after the search."""

import contextlib
from types import SimpleNamespace

import pytest

from folioscope.domain.corpus import Hit
from folioscope.domain.geometry import WHOLE_PAGE
from folioscope.domain.pages import PageRef
from folioscope.schemas.requests import SearchScope
from folioscope.services.search.binder import QuestionBinder
from folioscope.store.database import Database
from folioscope.store.rows import CollectionRow, DocumentRow, VersionRow
from tests.agent.binding.builders import make_block, make_document
from tests.agent.scripted import PAGE_SIZE


def add_document(tx, index, state):
    tx.add(DocumentRow(id=f"doc{index}", collection="reports", latest_version_id=f"ver{index}", labels={}))
    tx.flush()
    file = {"name": "a.pdf", "media_type": "application/pdf", "size_bytes": 1, "sha256": "", "rendition_sha256": ""}
    tx.add(VersionRow(id=f"ver{index}", document_id=f"doc{index}", collection="reports", number=1, state=state, **file))


def make_hit(index):
    source = PageRef(document_id=f"doc{index}", document_name="a.pdf", version_id=f"ver{index}", page=1)
    return Hit(source=source, score=0, region=WHOLE_PAGE, text="", size=PAGE_SIZE, line_height=0.02)


@pytest.mark.parametrize("state", ["retired", "erasing"])
@pytest.mark.parametrize("document_count", [2, 10])
def test_version_that_is_no_longer_ready_is_not_bound(tmp_path, document_count, state):
    loaded_ids = []

    def load_structure(version, page_numbers):
        loaded_ids.append(version.id)
        return make_document(make_block("Lunch is served from noon.")).structure

    with contextlib.closing(Database(tmp_path / "test.db")) as db:
        db.migrate()
        with db.write() as tx:
            tx.add(CollectionRow(name="reports"))
            tx.flush()
            for index in range(document_count):
                add_document(tx, index, "ready" if index else state)
        binder = QuestionBinder(db, SimpleNamespace(load_structure=load_structure))
        binder.bind_question(SearchScope(collection="reports"), "What was revenue?", [make_hit(0), make_hit(1)], None)
    assert loaded_ids == ["ver1"]
