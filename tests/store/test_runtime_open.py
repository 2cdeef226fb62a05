import contextlib
import threading

import pytest

from folioscope.domain.errors import ConfigurationError
from folioscope.runtime.runtime import Runtime, open_database
from folioscope.settings import Settings
from tests.fakes import FakeModels


def test_constructor_does_not_migrate_or_start_threads(tmp_path):
    settings = Settings(data_dir=tmp_path, profile="cpu")
    with open_database(settings) as db:
        db.migrate = lambda: pytest.fail("the constructor migrated the database")
        existing_threads = set(threading.enumerate())
        with contextlib.closing(Runtime(settings, db, None, FakeModels)):
            assert set(threading.enumerate()) <= existing_threads


def test_failed_open_releases_the_data_directory(tmp_path):
    def fail_to_load_models(_):
        raise ConfigurationError("invalid_setting", "No model.", "Set one.")

    settings = Settings(data_dir=tmp_path, profile="cpu")
    with pytest.raises(ConfigurationError) as raised, Runtime.open(settings, models=fail_to_load_models):
        pass
    with Runtime.open(settings, models=FakeModels):  # `raised` keeps the failed call's lock object alive
        assert raised.value.code == "invalid_setting"
