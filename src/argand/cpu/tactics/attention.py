"""Large attention, by heads and blocks of queries. Scores stay in cache, and hidden keys are skipped."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from argand import program as p
from argand.cpu.machine import Machine
from argand.cpu.tactics.spans import Span, spanned
from argand.program.builder import Check, compact, current, emit
from argand.program.elementwise import Map
from argand.program.graph import Program, Step, Value
from argand.program.layers import Softmax
from argand.program.movement import Broadcast, Slice, filling, restate
from argand.program.products import MatMul
from argand.program.rebuild import rebuild
from argand.program.steering import pays, prefer
from argand.schedule.bands import in_bands
from argand.types import dims, dtypes
from argand.types.dims import Dim

_MOST_STEPS = 16
"""How much scaling and masking may lie around the softmax."""

_HIDING = -1e30
"""A bias so far below the highest of its row leaves a weight of exactly 0."""

_QUERIES = 24
"""So many rows make whole tiles of most heights."""

_SCALING = frozenset({"multiply", "divide", "tanh", "cast"})
"""What may be done to scores without masking any."""


def attend_by_parts(program: Program, machine: Machine) -> Program:
    scores = [step.outputs[0] for step in program.walk() if isinstance(step.primitive, Softmax)]
    if not scores or not pays(
        "large_attention", any(_is_large(x, machine) or _is_long(x, machine) for x in scores)
    ):
        return program
    readers = program.readers()

    def rule(step: Step, inputs: Sequence[Value]) -> Value | None:
        is_found = isinstance(step.primitive, MatMul) and _is_attention(step.inputs[0], readers)
        return _masked(inputs[0], inputs[1], machine) if is_found else None

    return rebuild(program, rule)


def _is_large(scores: Value, machine: Machine) -> bool:
    return dims.hint(scores.size) * scores.dtype.itemsize > machine.attention_bytes


def _is_long(scores: Value, machine: Machine) -> bool:
    return dims.hint(scores.shape[-1]) >= machine.fewest_skipped


def _scoring(weights: Value) -> set[Step]:
    """The steps that lead from a matrix product to `weights`, each row from its own."""

    @cache
    def leading_to(x: Value, depth: int) -> set[Step]:
        match x.step:
            case Step(primitive=MatMul()) as step:
                return {step}
            case Step(primitive=Map() | Softmax() | Slice() as primitive) as step if depth < _MOST_STEPS:
                is_over_keys = isinstance(primitive, Softmax) and primitive.axis == x.ndim - 1
                if isinstance(primitive, Map) or is_over_keys or _restates(step):
                    before = set().union(*(leading_to(operand, depth + 1) for operand in step.inputs))
                    return before and before | {step}
        return set()

    return leading_to(weights, 0)


def _restates(step: Step) -> bool:
    """Whether a step only spells its sizes anew, as where two open ones have been checked to be equal."""
    if not isinstance(step.primitive, Slice) or set(step.primitive.region.steps) != {1}:
        return False
    pairs = zip(step.inputs[0].shape, step.outputs[0].shape)
    return all(
        dims.same(a, b) or any(current().recall((Check, c)) for c in (a == b, b == a)) for a, b in pairs
    )


def _plain(x: Value) -> Value:
    return _plain(x.step.inputs[0]) if x.step and _restates(x.step) else x


def _is_attention(weights: Value, readers: Counter[Value]) -> bool:
    """Whether they come from a product through a softmax, and nothing else reads what lies between."""
    scoring = _scoring(weights)
    inside = Counter([weights, *(x for each in scoring for x in each.inputs)])
    private = all(readers[each.outputs[0]] == inside[each.outputs[0]] for each in scoring)
    return private and any(isinstance(each.primitive, Softmax) for each in scoring)


def _masked(weights: Value, values: Value, machine: Machine) -> Value:
    """`weights @ values`, in parts that each have one range of visible keys, and leave out the others."""
    bias = _bias(weights)
    if bias is None or not pays("attention_skips", _is_long(weights, machine)):
        return _by_parts(weights, values, machine)
    varying = [axis for axis, size in enumerate(bias.shape[:-1]) if not dims.same(size, 1)]
    parted = _parted(weights, values, varying, _masked, machine)
    return _visible(weights, values, bias, machine) if parted is None else parted


def _visible(weights: Value, values: Value, bias: Value, machine: Machine) -> Value:
    """`weights @ values`, without the keys at either end that the bias hides from every query."""
    keys = weights.shape[-1]
    shortfall, places = bias - p.reduce("maximum", bias, -1, keepdims=True), p.arange(keys)
    is_hidden = p.reduce("minimum", shortfall <= _hiding(weights), range(bias.ndim - 1))
    # How far the nearest visible key lies from the front, and from the back.
    hidden_ends = [p.reduce("minimum", p.where(is_hidden, keys, x)) for x in (places, keys - 1 - places)]
    current().trace.samples |= dict.fromkeys(hidden_ends, np.array(0))  # Kernels are tuned for all the keys.
    before, after = (dims.maximum(p.sizes(x)[0], 0) for x in hidden_ends)
    start = dims.minimum(before, keys)
    span = Span(weights.ndim - 1, start, dims.maximum(keys - start - after, 0))
    softmax = _plain(weights).step
    assert softmax
    scores = spanned(softmax.inputs[0], span, _scoring(weights))
    part = emit(softmax.primitive, [scores], scores.dtype, scores.shape)
    return _by_parts(part, spanned(values, span.on(span.axis - 1)), machine)


def _hiding(weights: Value) -> float:
    """The shortfall of a bias that hides a key. An earlier mask may have sunk all other keys as far."""
    functions = [step.primitive.function for step in _scoring(weights) if isinstance(step.primitive, Map)]
    return _HIDING if sum(function not in _SCALING for function in functions) == 1 else -math.inf


def _by_parts(weights: Value, values: Value, machine: Machine) -> Value:
    parted = _parted(weights, values, range(weights.ndim - 1), _by_parts, machine)
    return weights @ values if parted is None else parted


def _parted(
    weights: Value, values: Value, axes: Sequence[int], inner: Callable[..., Value], machine: Machine
) -> Value | None:
    """A loop over the first of `axes` that is long, if the scores are large."""
    queries = weights.ndim - 2
    axis = next((axis for axis in axes if dims.hint(weights.shape[axis]) > 1), None)
    if axis is None or not _scoring(weights):
        return None
    is_large = _is_large(weights, machine)
    if axis == queries:
        size = _queries_at_once(weights, is_large, inner is _masked, machine)
    else:
        size = 1 if pays("attention_by_parts", is_large) else 0

    def band(start: Dim, length: Dim) -> Value:
        span = Span(axis, start, length)
        own = values if axis == queries else spanned(values, span)
        return inner(spanned(weights, span, _scoring(weights)), own, machine)

    fits = size < dims.hint(weights.shape[axis])
    return in_bands((*weights.shape[:-1], values.shape[-1]), axis, size, band) if size and fits else None


def _queries_at_once(weights: Value, is_large: bool, is_masked: bool, machine: Machine) -> int:
    """The size of even blocks, or 0 to leave the queries whole. With a mask, each packs its keys anew."""
    queries, keys = map(dims.hint, weights.shape[-2:])
    cached = machine.cache_bytes // 4 // (keys * weights.dtype.itemsize + 1) // _QUERIES * _QUERIES
    most = machine.attention_rows if is_masked else min(max(cached, _QUERIES), machine.attention_rows)
    blocks = -(-queries // most)
    even = next((n for n in range(most, most * 2 // 3, -1) if not queries % n), -(-queries // blocks))
    best = even if (is_large or is_masked) and blocks > 1 else 0
    return prefer("attention_rows", (0, -(-queries // 2)), best)


def _bias(weights: Value) -> Value | None:
    """What is added to the scores just before their softmax, with a size of 1 wherever it repeats."""
    scoring, softmax, keys = _scoring(weights), _plain(weights).step, weights.shape[-1]
    softmaxes = [step for step in scoring if isinstance(step.primitive, Softmax)]
    # An earlier softmax needs all the keys.
    if softmax is None or softmaxes != [softmax] or weights.dtype in dtypes.HALVES:
        return None
    step = _plain(softmax.inputs[0]).step
    others = [_unrepeated(x) for x in step.inputs if x.step not in scoring] if step else []
    match step and step.primitive, others:
        case Map("add"), [bias] if not dims.same(bias.shape[-1], 1):
            return restate(bias, (*bias.shape[:-1], keys))
        case Map("where"), [mask, fill] if (
            step and mask.dtype == dtypes.BOOL and (filling(fill) or 0) <= _HIDING
        ):
            arms = [fill if x.step not in scoring else p.constant(0, fill.dtype) for x in step.inputs[1:]]
            shape = (*mask.shape[:-1], keys)
            widened = p.broadcast_to if dims.same(mask.shape[-1], 1) else restate
            return p.where(widened(mask, shape), *arms)
    return None


def _unrepeated(x: Value) -> Value:
    """`x`, with a size of 1 on each axis that broadcasting has filled."""
    if x.constant is not None:
        return p.constant(compact(x.constant))
    if not (x.step and (isinstance(x.step.primitive, Broadcast) or _restates(x.step))):
        return x
    inner = _unrepeated(x.step.inputs[0])
    return restate(inner, tuple(1 if dims.same(a, 1) else b for a, b in zip(inner.shape, x.shape)))
