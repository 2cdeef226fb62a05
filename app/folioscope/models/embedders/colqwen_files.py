"""Combines an adapter checkpoint and its base model in one directory."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from folioscope.models.hub import ADAPTER_CONFIG, ModelFiles


@contextmanager
def link_adapter_and_base(files: ModelFiles, base: ModelFiles | None) -> Iterator[Path]:
    """Yield a directory of symlinks. Given the adapter alone, the libraries would resolve its base on the hub."""
    if base is None:
        yield files.directory
        return
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        paths = [
            *files.directory.iterdir(),
            *base.directory.glob("model*.safetensors*"),
            base.directory / "config.json",
        ]
        links = {path.name: path for path in paths}
        config = json.loads(links.pop(ADAPTER_CONFIG).read_bytes())
        (directory / ADAPTER_CONFIG).write_text(json.dumps(config | {"base_model_name_or_path": name}))
        for link_name, path in links.items():
            (directory / link_name).symlink_to(path.absolute())
        yield directory
