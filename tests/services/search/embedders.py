"""A service that selects one of two fake embedders by model name."""

import contextlib
import threading

from folioscope.api.server import serve_in_background
from folioscope.domain.errors import ConfigurationError
from folioscope.runtime.runtime import Runtime
from folioscope.settings import Settings
from tests.fakes import FakeModels, HashEmbedder
from tests.service import ADMIN_KEY, ServiceClient


class BlockingEmbedder(HashEmbedder):
    """Pages that contain BLOCK block until `release_event` is set, and fail if `is_broken`."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.started_event, self.release_event, self.is_broken = threading.Event(), threading.Event(), False
        self.release_event.set()

    def embed_pages(self, pages):
        if any("BLOCK" in page.text for page in pages):
            self.started_event.set()
            assert self.release_event.wait(60)
            if self.is_broken:
                raise ConfigurationError("model_broken", "The model is broken.", "Fix it.")
        return super().embed_pages(pages)


@contextlib.contextmanager
def run_with_embedders(data_dir, old_embedder, new_embedder, **settings):
    def build_models(model_config):
        return FakeModels(model_config, embedder=new_embedder if model_config.embedder.name == "new" else old_embedder)

    # Only device="cuda" has two embedding slots, which these tests need to run jobs out of order.
    settings = Settings(data_dir=data_dir, admin_key=ADMIN_KEY, profile="cpu", device="cuda", **settings)
    with Runtime.open(settings, models=build_models) as runtime, serve_in_background(runtime) as url:
        service = ServiceClient(url, runtime)
        with service.http:
            yield service
