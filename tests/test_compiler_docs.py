"""The contributors' pages show what the compiler prints, and list all its passes and decisions."""

import re
from pathlib import Path

import argand
from tests.test_docs import ROOT, as_script

SOURCE = "".join(path.read_text("utf-8") for path in Path(argand.__file__).parent.rglob("*.py"))


def test_the_tour_shows_what_its_program_prints(monkeypatch, capsys):
    monkeypatch.setenv("ARGAND_ISA", "avx2")
    page = (ROOT / "docs/compiler-tour.md").read_text("utf-8")
    exec(as_script(page), {})
    printed, listings = capsys.readouterr().err, re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert len(listings) > 5
    for listing in listings:
        assert listing in printed, f"{listing}\nis not in\n{printed}"
        printed = printed.partition(listing)[2]


def listed(heading):
    """The names in the first column of the table under a heading."""
    section = (
        (ROOT / "docs/debugging.md").read_text("utf-8").partition(f"## {heading}\n")[2].split("\n## ")[0]
    )
    return {
        name for cell in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE) for name in cell.split("`")[1::2]
    }


def test_every_pass_is_listed():
    assert listed("Passes") == set(re.findall(r'Pass\(\s*"(\w+)"', SOURCE))


def test_every_decision_is_listed():
    calls = r'\b(?:choose|prefer|_?pays|decide)\(\s*(?:step, )?"(\w+)"'
    assert listed("Decisions") == set(re.findall(calls, SOURCE))
