"""What becomes of one node. A rule writes a replacement and says so, or says nothing, or declines."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from argand.deploy.portable import versions
from argand.deploy.portable.fourier import replace_transform
from argand.deploy.portable.site import PortableSite
from argand.deploy.quirks import quirks_of
from argand.lift import has_body, lift, native_form, write_body
from argand.lower.graph import LOWERING_ERRORS
from argand.model.draft import Term
from argand.model.inline import instantiate, standard_function
from argand.ops.domains import own
from argand.program import Decline
from argand.program.builder import Check
from argand.rewrite.fold import evaluate
from argand.types import dtypes
from argand.types.dtypes import DType
from argand.types.errors import Unsupported
from argand.types.specs import TensorSpec, dtype_of

Rule: TypeAlias = Callable[[PortableSite], str]

# What a dtype may be computed in, the best first.
_SUBSTITUTES = {
    "bool": "uint8 int32 int64 float32",
    **dict.fromkeys(("int8", "int16"), "int32 int64 float32"),
    **dict.fromkeys(("uint8", "uint16"), "int32 uint32 int64 float32"),
    "int32": "int64 float64 float32",
    "uint32": "int64 float64",
    "int64": "float64",
    "uint64": "int64 float64",
    **dict.fromkeys(("float16", "bfloat16", "float64"), "float32"),
}
_DTYPE_IS_MEANING = re.compile("[Qq]uantize|QLinear|Integer|Cast|Like$")


def rules_for(site: PortableSite) -> Iterator[Rule]:
    """The rules to try in turn. A node with none runs on the release, though perhaps slowly."""
    node = site.node
    assert node.call
    if not node.call.built_in:
        yield from (fold, write_native_form)
    elif node.domain == own.name:
        yield from (replace_transform, expand_own, write_native_form)
    elif node.domain in site.opsets and not versions.is_current(node, site.opsets[node.domain]):
        yield from (versions.restate, fold, expand_standard, write_native_form)
    elif not _has_kernel(site):
        yield from (replace_transform, fold, substitute_dtypes, expand_standard, write_native_form)
    elif quirks := quirks_of(site.typed, site.release):
        yield from (_AVOIDING[quirk] for quirk in quirks if quirk in _AVOIDING)
        yield from (replace_transform, expand_standard, write_native_form)


def _has_kernel(site: PortableSite) -> bool:
    kernels = site.release.kernels(replace(site.node, version=site.opsets.get(site.node.domain, 1)))
    return (
        kernels is not None and kernels.take(site.typed.inputs, site.typed.outputs) and not site.typed.error
    )


def fold(site: PortableSite) -> str:
    known = dict(zip(site.node.inputs, site.typed.constants))
    if any(known.get(name) is None for name in site.node.reads) or not (
        results := evaluate(site.node, known)
    ):
        return ""
    site.draft.scope.constants.update(results)
    return f"computed {site.node.op_type} of constants beforehand"


def expand_own(site: PortableSite) -> str:
    if not has_body(site.node):
        return ""
    site.give_named(write_body(site.draft, site.node, site.inputs))
    return f"replaced {site.node.op_type} by its standard body"


def expand_standard(site: PortableSite) -> str:
    if not (function := standard_function(site.node, site.typed.inputs)):
        return ""
    scope, body = site.draft.scope, instantiate(function, site.node, f"{site.draft.fresh('body')}/")
    scope.nodes.extend(body.nodes)
    scope.constants.update(body.constants)
    return f"replaced {site.node.op_type} by ONNX's definition of it"


def write_native_form(site: PortableSite) -> str:
    """The way out for an operator that has no other standard form."""
    if not (site.node.call and site.node.call.operator.lowering) or site.node.subgraphs:
        raise Decline("it has no native form to write out")
    try:
        values = site.values()
        program = native_form(site.node, values)
        terms = [x for x, value in zip(site.inputs, values) if x and value in program.inputs]
        site.give_named(lift(site.draft, program, terms))
    except LOWERING_ERRORS as error:
        raise Decline(f"its native form cannot be written out: {error}") from None
    guarded = any(isinstance(step.primitive, Check) and not step.primitive.message for step in program.walk())
    return f"replaced {site.node.op_type} by its native form" + ", which checks its sizes" * guarded


def substitute_dtypes(site: PortableSite) -> str:
    """Cast around a node, to types for which the release has a kernel."""
    d, node = site.draft, replace(site.node, version=site.opsets.get(site.node.domain, 1))
    kernels = site.release.kernels(node)
    if not kernels or node.subgraphs or _DTYPE_IS_MEANING.search(node.op_type):
        return ""
    count, specs = len(node.inputs), [*site.typed.inputs, *site.typed.outputs]
    parameters = kernels.parameters(count, len(node.outputs))
    given = {
        key: dtype for key, spec in zip(parameters[:count], specs) if (dtype := dtype_of(spec)) is not None
    }
    options = (
        [old, *map(np.dtype, _SUBSTITUTES.get(dtypes.name(old), "").split())] for old in given.values()
    )
    for choice in itertools.islice(itertools.product(*options), 1, None):
        chosen: dict[int | None, DType] = dict(zip(given, choice))
        new = [
            spec and (TensorSpec(chosen[key]) if key in chosen else spec)
            for key, spec in zip(parameters, specs)
        ]
        if kernels.take(new[:count], new[count:]):
            inputs = [
                x and d.cast(x, chosen.get(key, x.dtype)) if key in chosen else x
                for key, x in zip(parameters, site.inputs)
            ]
            outputs = [
                d.term(dtype_of(spec)) if name else None for name, spec in zip(node.outputs, new[count:])
            ]
            d.add(node.op_type, inputs, outputs, node.attributes, node.domain, node.version)
            site.give(outputs)
            changes = (_described(old, chosen[key]) for key, old in given.items() if old != chosen[key])
            return f"gave {node.op_type} {' and '.join(changes)}"
    return ""


def _described(old: DType, new: DType) -> str:
    is_lossy = new.itemsize <= old.itemsize and old != dtypes.BOOL
    return f"{dtypes.name(new)} for {dtypes.name(old)}{', which holds less' * is_lossy}"


def axes_from_front(site: PortableSite) -> str:
    """For a Pad whose axes may be negative, now or once the runtime has folded them."""
    axes = site.operand(3) if site.node.operator_name == "Pad" else None
    if "pad_negative_axes" not in site.release.quirks or axes is None:
        return ""
    d = site.draft
    is_counted = any(node.op_type == "Mod" and axes.name in node.outputs for node in d.scope.nodes)
    if is_counted or (axes.constant is not None and (axes.constant >= 0).all()):
        return ""
    axes = d.from_front(site.inputs[0], d.cast(axes, dtypes.INT64))
    d.add("Pad", [*site.inputs[:3], axes], site.outputs, site.node.attributes)
    return "counted the axes of Pad from the front"


def time_first(site: PortableSite) -> str:
    """For a recurrent layer with layout=1."""
    d, node = site.draft, site.node

    def swapped(x: Term) -> Term:
        return d.op("Transpose", x, perm=[1, 0, 2])

    inputs = [swapped(x) if x and at in (0, 5, 6) else x for at, x in enumerate(site.inputs)]
    results = [output and d.term(output.dtype) for output in site.outputs]
    d.add(node.op_type, inputs, results, {**node.attributes, "layout": 0}, version=node.version)
    sequence, *states = results
    site.give(
        [sequence and d.op("Transpose", sequence, perm=[2, 0, 1, 3]), *(x and swapped(x) for x in states)]
    )
    return f"put time first for {node.op_type}"


_AVOIDING: dict[str, Rule] = {
    "batch_first": time_first,
    "pad_negative_axes": axes_from_front,
    "softmax_float16": substitute_dtypes,
}


def apply(site: PortableSite) -> str:
    """Replace the node and say how, or say nothing if it is fit. Raises `Decline` if no rule can mend it."""
    if site.node.name in site.settled:
        return ""
    needed, reasons = list(rules_for(site)), []
    for rule in needed or (replace_transform, axes_from_front):
        start = len(site.draft.scope.nodes)
        try:
            if done := rule(site):
                return done
        except (*LOWERING_ERRORS, Unsupported) as reason:
            del site.draft.scope.nodes[start:]
            site.draft.scope.shared.clear()
            reasons.append(str(reason))
    if needed:
        raise Decline("; ".join(reasons))
    return ""
