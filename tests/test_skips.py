"""`--fail-on-skip`, which keeps CI from passing by running less."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_only_skips_that_nothing_could_serve_pass(tmp_path):
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('not_installed')\n")
    (tmp_path / "test_cases.py").write_text(
        "import pytest\n"
        "def test_servable(): pytest.skip('no cmake')\n"
        "def test_unservable(): pytest.skip('unservable: no GPU')\n"
        "@pytest.mark.xfail\n"
        "def test_expected(): assert False\n"
    )
    flags = ["-q", "-p", "tests.conftest", "--fail-on-skip", "--continue-on-collection-errors"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *flags],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert "1 failed, 1 skipped, 1 xfailed, 1 error" in result.stdout
