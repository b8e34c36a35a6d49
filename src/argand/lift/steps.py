"""Writing a program's steps as nodes of opset 18, and its blocks as subgraphs."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from argand import program as p
from argand.lift import fourier, layers, maps
from argand.lift import movement as moves
from argand.lift.terms import Terms, ranked
from argand.model import Graph, Node
from argand.model.draft import Draft, Term
from argand.ops.domains import own
from argand.program import Decline, Value, control, indexing, movement, products, reductions
from argand.program.builder import Check, Trace, building, prune
from argand.program.elementwise import Map
from argand.program.filters import Cascade
from argand.program.fourier import FFT
from argand.program.graph import Block, Program, Step
from argand.program.layers import Recurrent
from argand.program.random import Random
from argand.program.rebuild import decompose, rebuild
from argand.types import dims
from argand.types.dtypes import BOOL, FLOAT32, INT64

SPELLINGS: dict[str, Any] = {
    "Atan2": maps.atan2,
    "Hypot": maps.hypot,
    "FFT": fourier.fft,
    "RealFFT": fourier.real_fft,
    "HermitianFFT": fourier.hermitian_fft,
}
"""In standard operators, those of `ai.argand` that stand for a primitive which ONNX lacks."""

_REDUCTIONS = {"add": "ReduceSum", "multiply": "ReduceProd", "minimum": "ReduceMin", "maximum": "ReduceMax"}


def native_form(node: Node, inputs: Sequence[Value | None]) -> Program:
    """The program of one bound node, from those of its inputs that are not constant to its named outputs."""
    assert node.call
    with building(Trace()) as program:
        program.inputs = tuple(x for x in inputs if x is not None and x.known is None)
        results = node.call.lower(inputs, {})
    program.outputs = tuple(result for result, name in zip(results, node.outputs) if name)
    if not all(isinstance(result, Value) for result in program.outputs):
        raise Decline("its results are not tensors")
    return prune(program)


def lift(draft: Draft, program: Program, inputs: Sequence[Term], standard: bool = False) -> list[Term]:
    """Write a program that reads these terms, for all the sizes that its symbols may take. Gives its outputs.

    Where a guard does not hold, running the nodes fails. With `standard`, no node is of `ai.argand`.
    No heed is paid to which dtypes a runtime has kernels for.
    """
    whole = (reductions.ArgReduce, Recurrent, products.IntegerMatMul, *[Cascade] * (not standard))
    program = decompose(program, keep=lambda step: isinstance(step.primitive, whole))
    return _Writer(draft, standard).block(rebuild(program, _respelt), inputs)


def _respelt(step: Step, inputs: Sequence[Value]) -> Value | Sequence[Value] | None:
    """What ONNX has no operator for, in primitives that it has."""
    match step.primitive:
        case Recurrent() as layer if not layers.has_layer(inputs):
            return layer.decompose(*inputs)
        case products.IntegerMatMul() as product if not layers.has_integer_product(inputs):
            return product.decompose(*inputs)
        case reductions.Scan() as scan if scan.function != "add":
            return _by_doubling(scan, inputs[0])
    return None


def _by_doubling(scan: reductions.Scan, terms: Value) -> Value:
    """ONNX has only a running sum. Any other scan is a loop, each turn of which reaches twice as far back."""
    shape, length = terms.shape, terms.shape[scan.axis]

    def turn(_: dims.Dim, x: Value, reach: Value) -> p.Turn:
        both = p.apply(scan.function, p.take(x, p.maximum(p.arange(length) - reach, 0), scan.axis), x)
        x = p.where(p.positions(shape, scan.axis) >= reach, both, x)
        return p.Turn([x, reach * 2], proceed=reach * 2 < length)

    return p.loop(length, [terms, p.constant(1, INT64)], turn)[0]


class _Writer(Terms):
    """Writes one block."""

    def __init__(self, draft: Draft, standard: bool, outer: _Writer | None = None) -> None:
        super().__init__(draft, outer)
        self._standard = standard
        self._broken: list[Term] = []
        """For each assumption, whether it fails, as a vector of one element."""

    def block(self, block: Block, inputs: Sequence[Term] = ()) -> list[Term]:
        d, origin = self.draft, self.draft.origin
        for value, term in zip(block.inputs, inputs, strict=True):
            self.bind(value, term)
        for step in block.steps:
            d.origin = origin if origin is None else step.origin or origin
            self.values.update(zip(step.outputs, self._step(step), strict=True))
        d.origin = origin
        outputs = list(map(self.term, block.outputs))
        if not self._broken:
            return outputs
        # ONNX has no assertion, so the outputs pass through a Gather that is out of range if one fails.
        index = d.squeeze(d.cast(functools.reduce(operator.or_, self._broken), INT64), 0)
        return [d.op("Gather", d.expand_dims(term, 0), index) for term in outputs]

    def _step(self, step: Step) -> Sequence[Term]:
        d = self.draft
        match step.primitive:
            case Check(condition, None) if condition is not None:
                size = self.size(condition.dim)
                fails = {"==": abs(size) > 0, "!=": d.equal(size, 0), ">=": size < 0}
                self._broken.append(fails[condition.relation])
            case Check(None):
                raise Decline("a size depends on its data")
            case Check():
                pass  # Input that breaks a requirement has no right result in any case.
            case indexing.Measure(symbols):
                sizes = d.op("Clip", self.term(step.inputs[0]), -dims.LARGEST, dims.LARGEST)
                self.sizes.update({s.dim: d.op("Gather", sizes, [at]) for at, s in enumerate(symbols)})
            case indexing.NonZero():
                self.bind(step.outputs[0], found := d.squeeze(d.op("NonZero", self.term(step.inputs[0])), 0))
                return [found]
            case control.If() as branching:
                return self._branched(branching, step)
            case control.Loop() | control.GrowingLoop() as loop:
                return self._looped(loop, step)
            case FFT() as transform:
                return self._transformed(transform, list(map(self.term, step.inputs)))
            case Recurrent() as layer:
                return layers.recurrent(self, layer, step)
            case Cascade():
                return self._own("Filter", layers.filtered(self, *step.inputs), 2)
            case _:
                return [self._tensor(step, step.outputs[0], *step.inputs)]
        return []

    def _tensor(self, step: Step, y: Value, *inputs: Value) -> Term:
        d, term = self.draft, self.term
        match step.primitive:
            case _ if dims.same(y.size, 0):  # ORT refuses or mistakes several operators with such a result.
                return d.full(self.vector(y.shape), 0, y.dtype)
            case Map(function):
                return self._mapped(function, list(map(self.unrepeated, inputs)), y)
            case movement.Broadcast():
                return self.repeated(inputs[0], y)
            case movement.Reshape() if dims.same_shape(ranked(inputs[0].shape, y.ndim), y.shape):
                return self.repeated(inputs[0], y)
            case movement.Reshape():
                return self.reshaped(term(inputs[0]), inputs[0].shape, y.shape)
            case movement.Transpose(order):
                return moves.transposed(self, term(inputs[0]), inputs[0].shape, order)
            case movement.Slice(region):
                return moves.sliced(self, inputs[0], region)
            case movement.Windows() as windows:
                return moves.windowed(self, inputs[0], windows, y.shape)
            case movement.Assemble(regions):
                return moves.assembled(self, inputs, regions, y.shape)
            case movement.Iota():
                return self.positions(0, 1, y.size)
            case indexing.Gather():
                return moves.gathered(self, inputs[0], inputs[1:], y.shape)
            case indexing.Scatter(function):
                return moves.scattered(self, function, inputs[0], inputs[1], inputs[2:])
            case products.MatMul():
                weights = self.unrepeated(inputs[1])
                is_whole = dims.same_shape(weights.shape[-2:], inputs[1].shape[-2:])
                return d.op("MatMul", term(inputs[0]), term(weights if is_whole else inputs[1]))
            case products.IntegerMatMul():
                return layers.integer_product(self, *inputs)
            case products.Conv() as conv:
                return self._convolved(conv, *map(term, inputs))
            case reductions.Reduce(function, axes):
                return d.op(_REDUCTIONS[function], term(inputs[0]), list(axes))
            case reductions.ArgReduce(function, axis):
                return d.op("ArgMax" if function == "maximum" else "ArgMin", term(inputs[0]), axis=axis)
            case reductions.Scan("add", axis):
                return d.op("CumSum", term(inputs[0]), axis)
            case reductions.ArgSort(axis, descending):
                operands = term(inputs[0]), self.size(y.shape[axis])
                return d.ops("TopK", operands, [inputs[0].dtype, INT64], axis=axis, largest=int(descending))[
                    1
                ]
            case Random():
                return d.op("RandomUniformLike", d.full(self.vector(y.shape), 0, FLOAT32))
        raise Decline(f"ONNX has nothing like its {type(step.primitive).__name__}")

    def _mapped(self, function: str, inputs: Sequence[Value], y: Value) -> Term:
        operands = list(map(self.term, inputs))
        if op_type := {"arctan2": "Atan2", "hypot": "Hypot"}.get(function):
            (result,) = self._own(op_type, operands, 1)
        else:
            result = maps.write_map(self.draft, function, operands, y.dtype)
        least = Value(y.dtype, p.broadcast_shapes(*(x.shape for x in inputs)))
        self.values[least] = result
        return self.repeated(least, y)

    def _convolved(self, conv: products.Conv, x: Term, weights: Term) -> Term:
        settings: dict[str, Any] = {
            "strides": conv.strides,
            "dilations": conv.dilations,
            "group": conv.groups,
        }
        before, after = zip(*conv.pads)
        if all(isinstance(width, int) and width >= 0 for width in (*before, *after)):
            return self.draft.op("Conv", x, weights, pads=(*before, *after), **settings)
        padded = self.draft.op("Pad", x, self.vector([0, 0, *before, 0, 0, *after]))
        return self.draft.op("Conv", padded, weights, **settings)

    def _transformed(self, fft: FFT, parts: list[Term]) -> list[Term]:
        inverse = fft.kind in ("inverse", "hermitian")
        unscaled = {"axes": [fft.axis], "inverse": int(inverse), "norm": "forward" if inverse else "backward"}
        if fft.kind == "hermitian":
            return self._own("HermitianFFT", [*parts, self.size(fft.length)], 1, **unscaled)
        if fft.kind == "real":
            return self._own("RealFFT", parts, 2, onesided=1, **unscaled)
        return self._own("FFT", parts, 2, **unscaled)

    def _own(self, op_type: str, inputs: Sequence[Term], count: int, **attributes: Any) -> list[Term]:
        if self._standard:
            return SPELLINGS[op_type](self.draft, *inputs, **attributes)
        return self.draft.ops(op_type, inputs, [inputs[0].dtype] * count, own.name, **attributes)

    def _branched(self, branching: control.If, step: Step) -> list[Term]:
        d, condition = self.draft, self.term(step.inputs[0])
        if_true, if_false = branching.branches
        if if_true.outputs and if_false.outputs:
            graphs = {"then_branch": self._subgraph(if_true), "else_branch": self._subgraph(if_false)}
            results = d.ops("If", [condition], [y.dtype for y in step.outputs], "", **graphs)
        else:  # One branch can only fail, so the other is assumed.
            self._broken.append(d.expand_dims(d.op("Not", condition) if if_true.outputs else condition, 0))
            results = _Writer(d, self._standard, self).block(if_true if if_true.outputs else if_false)
        for value, result in zip(step.outputs, results):
            self.bind(value, result)
        return results

    def _looped(self, loop: control.Loop, step: Step) -> list[Term]:
        d, count, carried = self.draft, loop.index.extent, len(step.inputs)
        assert count is not None
        inputs = [self.reshaped(self.size(count), (1,), ()), d.constant(True), *map(self.term, step.inputs)]
        results = d.ops("Loop", inputs, [y.dtype for y in step.outputs], body=self._subgraph(loop.body, loop))
        if not dims.nonnegative(count - 1):  # After no turn, a runtime cannot tell the shape of a stack.
            stacks = zip(results[carried:], step.outputs[carried:])
            results[carried:] = (d.op("Reshape", x, self.vector(y.shape), allowzero=1) for x, y in stacks)
        for value, result in zip(step.outputs[:carried], results):
            self.bind(value, result)
        return results

    def _subgraph(self, block: Block, loop: control.Loop | None = None) -> Graph:
        """A loop's body also takes its index, and first takes and gives whether to go on."""
        d, inner = self.draft, _Writer(self.draft, self._standard, self)

        def declared(value: Value) -> Term:
            return d.term(value.dtype, shape=tuple(n if isinstance(n, int) else None for n in value.shape))

        with d.nested(sharing=True) as scope:
            counting = [d.term(INT64, shape=()), d.term(BOOL, shape=())] if loop else []
            if loop:
                inner.sizes[loop.index.dim] = d.expand_dims(counting[0], 0)
            inputs, outputs = list(map(declared, block.inputs)), list(map(declared, block.outputs))
            results = inner.block(block, inputs)
            if loop and not loop.conditional:
                results.append(counting[1])
                outputs.append(d.term(BOOL, shape=()))
            for result, output in zip(results, outputs):
                d.add("Identity", [result], [output])
        reads, gives = [x.name for x in (*counting, *inputs)], [y.name for y in outputs]
        scope.specs = {name: scope.specs[name] for name in (*reads, *gives)}
        return scope.graph(reads, [gives[-1], *gives[:-1]] if loop else gives, "turn" if loop else "branch")
