"""`argand check`."""

from __future__ import annotations

import dataclasses
from typing import Annotated

import typer

from argand.cli import options, terminal
from argand.deploy.releases import OLDEST, release_of
from argand.model import read_model


def check(
    model: options.ModelPath,
    target: options.Target = OLDEST,
    ops: options.Ops = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Say why a release of ONNX Runtime would refuse or miscompute a model.

    The status is 1 if it would, and 0 if not.
    """
    from argand.deploy.check import described, findings_for

    release = release_of(target)
    with terminal.spinner(f"Checking {model.name}"):
        findings = findings_for(read_model(model), release, options.domains(ops))
    effects = {finding.effect for finding in findings}
    loads, passes = "refuses" not in effects, effects <= (set() if strict else {"warning"})
    if as_json:
        listed = list(map(dataclasses.asdict, findings))
        terminal.document({"target": release.version, "loads": loads, "passes": passes, "findings": listed})
    else:
        if findings:
            terminal.report(f"{described(findings)}\n")
        verdict = "refuses" if not loads else "loads but miscomputes" if "miscomputes" in effects else "runs"
        terminal.say(f"{release} {verdict} {model}.")
    raise typer.Exit(0 if passes else 1)
