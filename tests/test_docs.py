import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from docs.generate import PAGE_RENDERERS
from folioscope.settings import iter_variables
from tests.service import run_service

ROOT = Path(__file__).parents[1]
MANUAL_PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("name", PAGE_RENDERERS)
def test_generated_reference_pages_are_current(name):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == PAGE_RENDERERS[name](), "run `make docs`"


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=lambda path: path.name)
def test_links_resolve_and_variables_exist(page):
    text = page.read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    known_variables = {name for name, _ in iter_variables()} | {"FOLIOSCOPE_URL", "FOLIOSCOPE_KEY"}
    assert set(re.findall(r"FOLIOSCOPE_(?!TEST_)[A-Z_]*[A-Z]\b", text)) <= known_variables


def test_application_examples_run(tmp_path):
    guide = (ROOT / "docs/applications.md").read_text(encoding="utf-8")
    examples = re.findall(r"```(bash|python)\n(.*?)```", guide, re.DOTALL)
    assert len(examples) >= 4
    with run_service(tmp_path) as service:
        service.ingest((ROOT / "examples/documents/delivery-note.jpg").read_bytes(), "delivery-note.jpg")
        key = service.post("/keys", role="app", collections=["default"])["key"]
        environment = os.environ | {"FOLIOSCOPE_URL": service.url, "FOLIOSCOPE_KEY": key, "no_proxy": "127.0.0.1"}
        for language, code in examples:
            command = [sys.executable if language == "python" else "bash", "-c", code]
            output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
            assert "14,400" in output
            assert "delivery-note.jpg" in output
