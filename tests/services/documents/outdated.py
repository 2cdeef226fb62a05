"""Documents in the state in which an earlier extractor left them: with covered words in their rows and the index."""

from sqlalchemy import select, update

from folioscope.retrieval.index import compute_point_id
from folioscope.retrieval.vectors import build_page_terms
from folioscope.services.documents.version_blobs import store_version_blob
from folioscope.store.queries import documents, jobs, pages
from folioscope.store.rows import PageRow, VersionRow
from folioscope.text.tokens import extract_terms
from tests.files import FIRST_LINE_PT, LEFT_PT, LINE_PT, create_pdf, make_pdf
from tests.service import wait_until

SECRET = "Thornquist"


def make_redacted_pdf(*texts):
    """Like `make_pdf`, with a filled rectangle over each line that equals SECRET."""
    pdf = create_pdf()
    for text in texts:
        pdf.add_page()
        for index, line in enumerate(text.splitlines()):
            pdf.text(LEFT_PT, FIRST_LINE_PT + LINE_PT * index, line)
            if line == SECRET:
                pdf.rect(LEFT_PT - 2, FIRST_LINE_PT + LINE_PT * index - 13, 72, 18, style="F")
    return bytes(pdf.output())


def ingest_with_covered_words(service, *texts, rendition=None):
    """Ingests `texts` uncovered, then substitutes the redacted rendition. Returns the document's id."""
    document_id, runtime = service.ingest(make_pdf(*texts))["id"], service.runtime
    version_id = get_version(service, document_id).id
    sha256 = store_version_blob(runtime.db, runtime.blobs, version_id, rendition or make_redacted_pdf(*texts))
    with runtime.db.write() as tx:
        documents.get_version(tx, version_id).rendition_sha256 = sha256
    return document_id


def mark_all_outdated(db):
    with db.write() as tx:
        for table in (PageRow, VersionRow):
            tx.execute(update(table).values(extractor_version=1))


def get_version(service, document_id):
    with service.runtime.db.read() as tx:
        return documents.get_ready_versions(tx, [document_id])[document_id]


def wait_for_reread(service):
    wait_until(lambda: service.get("/index")["reread"]["documents_pending"] == 0)
    wait_until(lambda: count_jobs(service) == 0)
    return service.get("/index")["reread"]


def count_jobs(service):
    with service.runtime.db.read() as tx:
        return sum(depth.unfinished for depth in jobs.get_queue_depths(tx).values())


def get_searchable_state(service):
    """The title, text, term ids and number of token vectors of each searchable page, in the order of ingestion."""
    query = (
        select(VersionRow, PageRow)
        .join(PageRow)
        .where(VersionRow.state == "ready")
        .order_by(VersionRow.id, PageRow.number)
    )
    with service.runtime.db.read() as tx:
        rows = [(compute_point_id(v.id, p.number), v.title, pages.load_layout(p).text) for v, p in tx.execute(query)]
    points = {point.id: point for point in service.runtime.open_current_index().fetch([row[0] for row in rows])}
    return [(title, text, set(points[key].terms.indices), len(points[key].tokens)) for key, title, text in rows]


def assert_index_matches_rows(service, expected_texts):
    state = get_searchable_state(service)
    assert [text for _, text, _, _ in state] == expected_texts
    for title, text, term_ids, vector_count in state:
        assert SECRET not in title
        assert term_ids == set(build_page_terms(text, f"{title} file").indices)
        assert vector_count == len(set(extract_terms(text)))
