"""Every reason why a release of ONNX Runtime would refuse or miscompute a model, found without running it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from argand.deploy.check import nodes, structure
from argand.deploy.check.findings import Finding, described
from argand.deploy.inference import infer
from argand.deploy.releases import OLDEST, Release, release_of
from argand.model import Model, Source, read_model
from argand.model.inline import Inliner
from argand.ops import Domain
from argand.ops.catalogue import Catalogue
from argand.types.errors import InvalidGraph

__all__ = ["Finding", "check", "described", "findings_for"]


def check(model: Source, target: str = OLDEST, ops: Iterable[Domain] = ()) -> list[Finding]:
    """What stands between a model and the target's CPU provider, the gravest first.

    `ops` are the custom operators that will be registered there.
    """
    return findings_for(read_model(model), release_of(target), ops)


def findings_for(model: Model, release: Release, ops: Iterable[Domain] = ()) -> list[Finding]:
    found = dict.fromkeys(_findings(model, release, Catalogue(ops)))
    return sorted(found, key=lambda finding: ("refuses", "miscomputes", "warning").index(finding.effect))


def _findings(model: Model, release: Release, catalogue: Catalogue) -> Iterator[Finding]:
    yield from structure.versions(model, release)
    yield from structure.functions(model, release)
    yield from structure.wiring(model)
    try:
        graph = Inliner(model, keep=release.kernels).flat(model.graph)
        yield from structure.function_versions(graph, model.opsets)
        graph, typed = infer(structure.as_runtime_reads(graph, model.opsets), release)
    except InvalidGraph as error:
        yield Finding("refuses", "the graph", str(error), "Mend the graph, or export the model again.")
        return
    yield from structure.function_constants(model, typed, release)
    yield from structure.interface(graph, typed)
    for node in typed:
        yield from nodes.findings(node, release, catalogue)
