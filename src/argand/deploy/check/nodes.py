"""Faults of one node: its operator, its types, its declared outputs, and what a release gets wrong of it."""

from __future__ import annotations

from collections.abc import Iterator

from argand.deploy.check import custom
from argand.deploy.check.findings import MEND, Finding, effect_of
from argand.deploy.inference import Typed, infer
from argand.deploy.quirks import has_negative_axes, quirks_of
from argand.deploy.releases import Release, releases
from argand.model import Graph, Node
from argand.model.definitions import schema_of
from argand.model.inline import instantiate, standard_function
from argand.ops.catalogue import Catalogue
from argand.ops.domains import microsoft
from argand.types.errors import InvalidGraph
from argand.types.specs import Spec, is_complex, shape_of, without_shape

_IRFFT = f"{microsoft.name}::Irfft"
_LAST_WITH_OLD_IRFFT = (1, 15)


def findings(typed: Typed, release: Release, catalogue: Catalogue) -> Iterator[Finding]:
    node = typed.node
    operator = catalogue.find(node.domain, node.op_type, node.version)
    if any(map(is_complex, (*typed.inputs, *typed.outputs))):
        cure = f"{MEND} splits it into real and imaginary parts."
        yield Finding("refuses", str(node), "ONNX Runtime has no complex tensors", cure)
    elif operator and not operator.domain.built_in:
        yield from custom.findings(node, operator, release)
    elif quirks := quirks_of(typed, release):
        for quirk, cause in quirks.items():
            yield Finding(effect_of(release.quirks[quirk]), str(node), cause, f"{MEND} replaces the node.")
        yield from _kernel(typed, release, bool(operator))
    elif typed.error and release.kernels(node):
        cause = f"ONNX's definition of it at opset {node.version} rules it out: {typed.error}"
        yield Finding(
            "refuses", str(node), cause, f"{MEND} mends it if Argand runs it. Otherwise mend the graph."
        )
    else:
        yield from _kernel(typed, release, bool(operator))
    yield from _declarations(typed, release)
    may_crash = "pad_negative_axes" in release.quirks and node.operator_name == "Pad"
    if may_crash and has_negative_axes(typed) and not quirks_of(typed, release):
        cause = f"{release} crashes on a negative axis if its optimiser finds the pads to be constant"
        yield Finding("warning", str(node), cause, f"{MEND} counts the axes from the front.")
    if node.operator_name == _IRFFT:
        yield from _irfft_length(typed, release)


def _kernel(typed: Typed, release: Release, built_in: bool) -> Iterator[Finding]:
    node = typed.node
    if _runs(typed, release):
        return
    kernels = release.kernels(node)
    newer = next(
        (other for other in releases() if other.series > release.series and _runs(typed, other)), None
    )
    cure = f"{MEND} replaces it where it can.{f' Or use {newer} or later.' if newer else ''}"
    at_opset = "" if node.domain else f" at opset {node.version}"
    if kernels is None and not (built_in or newer or schema_of(node)):
        cause = f"{release} has no such operator, and the model has no function for it"
        cure = "Register an operator library there, and name it with --ops. Or give the model a function."
    elif kernels is None:
        cause = f"{release} has no such operator{at_opset}"
    elif not kernels.choices:
        cause = f"{release} has no CPU kernel for this operator{at_opset}"
    else:
        inputs, outputs = (", ".join(_type(s) for s in side if s) for side in (typed.inputs, typed.outputs))
        cause = f"{release} has no CPU kernel for ({inputs}) -> {outputs or 'any'}"
    yield Finding("refuses", str(node), cause, cure)


def _type(spec: Spec) -> str:
    return str(without_shape(spec))


def _runs(typed: Typed, release: Release) -> bool:
    """Whether the release has a kernel for the node, or for each node of its standard function."""
    node = typed.node
    if node.operator_name == "Constant":
        return True
    if (kernels := release.kernels(node)) is None:
        return False
    if kernels.take(typed.inputs, typed.outputs):
        return True
    try:
        body = _expanded(node, typed)
        return body is not None and all(_runs(inner, release) for inner in infer(body, release)[1])
    except InvalidGraph:
        return False


def _expanded(node: Node, typed: Typed) -> Graph | None:
    if not (function := standard_function(node, typed.inputs)) or function.opsets.get("", 0) > node.version:
        return None
    specs = {name: spec for name, spec in zip(node.inputs, typed.inputs) if spec}
    nodes = instantiate(function, node, f"{node.op_type}#/").nodes
    return Graph(tuple(filter(None, node.inputs)), tuple(filter(None, node.outputs)), nodes, {}, specs)


def _declarations(typed: Typed, release: Release) -> Iterator[Finding]:
    for name, (declared, inferred) in typed.contradictions.items():
        cause = f"{name!r} is declared as {declared}, but is {inferred}"
        cure = f"{MEND} corrects the declaration."
        if type(declared) is not type(inferred) or _type(declared) not in ("any", _type(inferred)):
            yield Finding("refuses", str(typed.node), cause, cure)
        else:
            effect = effect_of(release.quirks.get("contradicted_shape", ""))
            consequence = "The runtime logs this and goes on, unless strict shape inference is set"
            yield Finding(effect, str(typed.node), f"{cause}. {consequence}", cure)


def _irfft_length(typed: Typed, release: Release) -> Iterator[Finding]:
    spectrum, signal = (shape_of(next(iter(side), None)) or () for side in (typed.inputs, typed.outputs))
    bins = spectrum[-2] if len(spectrum) > 1 and isinstance(spectrum[-2], int) else None
    cure = f"{MEND} writes a transform of the right length."
    if bins and signal[-1:] == (2 * bins - 1,) and not any(typed.node.inputs[1:]):
        cause = (
            f"its output is declared with the old length, 2m-1 = {2 * bins - 1}, for 2(m-1) = {2 * bins - 2}"
        )
        yield Finding("miscomputes", str(typed.node), cause, cure)
    if release.series <= _LAST_WITH_OLD_IRFFT:
        cause = f"on CUDA, {release} turns m bins into 2m-1 wrong samples, where the length should be 2(m-1)"
        yield Finding("miscomputes", str(typed.node), cause, cure)
