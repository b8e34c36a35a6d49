"""Every Python and shell block of the README and the manual runs as it stands."""

import dataclasses
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import argand
from scripts import api_page

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```(python|sh|bash|shell)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)

# Commands that set up a checkout or work on one. CI itself and test_install.py run those.
IN_A_CHECKOUT = re.compile(
    r"(\w+=\S+ )*(git clone|cd argand\b|make\b|\S*pip install|\.ci/run|(source|\.) \S*activate|\S*pytest"
    r"|\S*python3? -m (venv|pip|benchmarks|tests|scripts|tools)\b)"
)


def as_script(page):
    """The page as one Python program, each line where it was, so that a traceback gives its place."""
    lines = [""] * (page.count("\n") + 1)
    for block in BLOCK.finditer(page):
        indent, language, body = block.groups()
        first = page.count("\n", 0, block.start(3))
        code = [line.removeprefix(indent) for line in body.splitlines()]
        if language != "python":
            commands = "\n".join(line for line in code if not IN_A_CHECKOUT.match(line))
            code = [
                f"__import__('subprocess').run(['bash', '-euxo', 'pipefail', '-c', {commands!r}], check=True)"
            ]
        lines[first : first + len(code)] = code
    return "\n".join(lines)


def run_page(page, scratch):
    folder, script = scratch / "empty", scratch / "page.py"
    folder.mkdir()
    if "examples/" in as_script(page):
        shutil.copytree(ROOT / "examples", folder / "examples")
    script.write_text(as_script(page), encoding="utf-8")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    # As at a prompt, modules that a block writes can be imported by the next.
    environment = {**os.environ, "PATH": path, "PYTHONPATH": str(folder)}
    return subprocess.run(
        [sys.executable, script], cwd=folder, env=environment, capture_output=True, text=True, timeout=400
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_page_runs(page, tmp_path):
    result = run_page(page.read_text("utf-8"), tmp_path)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]


@pytest.mark.parametrize(
    ("page", "passes"),
    [
        (
            "```python\nx = 1\n```\n```sh\necho 2 > y\n```\n```python\nassert x < int(*open('y'))\n```",
            True,
        ),
        ("- item\n\n  ```python\n  1 / 0\n  ```", False),
        ("```sh\nfalse\ntrue\n```", False),
        ("```sh\npip install nothing\n```\n```text\nfalse\n```", True),
    ],
)
def test_a_page_passes_only_if_all_its_blocks_do(page, passes, tmp_path):
    assert (run_page(page, tmp_path).returncode == 0) == passes


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_make_targets_exist(page):
    text = page.read_text("utf-8")
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.DOTALL)
    links = [link for link in re.findall(r"\]\(([^)#\s]+)", prose) if "://" not in link]
    assert [link for link in links if not (page.parent / link).exists()] == []
    code = "".join(block[3] for block in BLOCK.finditer(text) if block[2] != "python")
    named = {
        *re.findall(r"`make ([a-z][a-z-]*)", text),
        *re.findall(r"^make ([a-z][a-z-]*)", code, re.MULTILINE),
    }
    assert named <= set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))


def test_the_api_reference_is_current():
    assert api_page.PAGE.read_text() == api_page.page(), "run `make docs`"


def test_every_setting_is_listed():
    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    variables = set(re.findall(r"environ(?:\.get\(|\[)\"(ARGAND_\w+)", sources))
    options = {field.name for field in dataclasses.fields(argand.SessionOptions) if field.init}
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/settings.md").read_text()))
    inert = (ROOT / "docs/from-onnxruntime.md").read_text().partition("## Accepted, with no effect")[2]
    assert variables <= listed
    assert options - set(re.findall(r"`(\w+)`", inert)) == options & listed
