import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("is_ci", [False, True])
def test_missing_program_is_reported_last_and_fails_in_ci(tmp_path, is_ci):
    (tmp_path / "test_office.py").write_text(
        "from tests.programs import require_program\ndef test_convert(): require_program('soffice')"
    )
    environment = {"PATH": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[1]), "CI": "true" if is_ci else ""}
    environment = os.environ | environment | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "tests.skip_summary", "-p", "xdist", "-n", "1", "--color=no"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == int(is_ci)
    assert "soffice is not installed. Run `apt-get install" in result.stdout
    if not is_ci:
        *_, reason, paths = result.stdout.splitlines()
        assert reason.startswith("Skipped 1: soffice is not installed.")
        assert paths == "    in test_office.py"
