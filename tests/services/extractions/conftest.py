import pytest

from tests.services.extractions.invoices import make_invoice
from tests.table_documents import run_guided_service


@pytest.fixture(scope="package")
def guided_service(tmp_path_factory):
    """Each test must use its own `collection`, or leave the documents of `invoices` unchanged."""
    with run_guided_service(tmp_path_factory.mktemp("extractions")) as service:
        yield service


@pytest.fixture(scope="package")
def invoices(guided_service):
    """The name of a collection of three invoices."""
    for name, total, order in (("b.pdf", "$1,250.50", 7731), ("c.pdf", "$90", None), ("a.pdf", "$2.5 million", 412)):
        guided_service.ingest(make_invoice(total, order), name, collection="invoices", metadata=f'{{"file": "{name}"}}')
    return "invoices"
