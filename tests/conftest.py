import os
import uuid

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from folioscope.cli.main import app
from folioscope.client import Client
from folioscope.runtime.logs import configure_logs
from tests.fakes import FunctionReader, LookupResponder
from tests.fork_server import select_start_method
from tests.programs import require_program
from tests.service import ADMIN_KEY, run_service
from tests.skip_summary import pytest_unconfigure  # noqa: F401

settings.register_profile("quick", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("quick")
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
configure_logs("error")
for name in [name for name in os.environ if name.startswith("FOLIOSCOPE_") and "_TEST_" not in name]:
    del os.environ[name]  # isolates the tests from the developer's installation


# With xdist, files start in this order and the quick ones follow, so that the workers finish together.
SLOW_TEST_PREFIXES = (
    "tests/training/test_processes.py",
    "tests/services/",
    "tests/test_real_models.py",
    "tests/training/",
    "tests/api/",
    "tests/web/",
    "tests/ingest/",
    "tests/retrieval/",
    "tests/models/",
    "tests/store/",
)


def pytest_collection_modifyitems(config, items):
    def get_rank(item):
        return next(index for index, prefix in enumerate((*SLOW_TEST_PREFIXES, "")) if item.nodeid.startswith(prefix))

    if hasattr(config, "workerinput"):
        items.sort(key=get_rank)


def pytest_runtest_setup(item):
    select_start_method(item.nodeid)
    for marker in item.iter_markers("requires_program"):
        require_program(*marker.args)


@pytest.fixture(scope="session")
def shared_service(tmp_path_factory):
    with run_service(tmp_path_factory.mktemp("service"), reader=FunctionReader(LookupResponder())) as service:
        yield service


@pytest.fixture
def service(shared_service):
    """A service shared between tests. Each test must use its own `collection`."""
    yield shared_service
    shared_service.runtime.models.reader().respond = LookupResponder()


@pytest.fixture
def collection():
    return uuid.uuid4().hex


@pytest.fixture
def client(service):
    with Client(service.url, ADMIN_KEY) as client:
        yield client


@pytest.fixture
def command(tmp_path):
    """Runs `folioscope` against a service. Exceptions propagate."""

    def run_command(service, *arguments):
        env = {
            "FOLIOSCOPE_URL": service.url,
            "FOLIOSCOPE_KEY": ADMIN_KEY,
            "FOLIOSCOPE_DATA_DIR": str(tmp_path / "data"),
        }
        return CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)

    return run_command
