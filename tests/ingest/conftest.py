import pytest

from folioscope.ingest import tasks
from tests.ingest.pages import ExtractedPage, write_file


@pytest.fixture(autouse=True, scope="package")
def _close_cached_backend():
    yield
    if tasks._cached_backend:
        tasks._cached_backend[1].close()
        tasks._cached_backend = None


@pytest.fixture
def extract_page(tmp_path):
    return lambda content, page_number=1: ExtractedPage(write_file(tmp_path, content), page_number)
