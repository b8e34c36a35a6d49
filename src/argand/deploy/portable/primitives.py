"""Writing a node's native form back as ONNX: the way out for an operator that has no other standard form."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from argand.deploy.portable.maps import write_map
from argand.deploy.portable.site import PortableSite
from argand.lower.graph import LOWERING_ERRORS
from argand.model.draft import Draft, Term
from argand.ops.domains import own
from argand.program import Decline, Value, constant, fourier, indexing, movement, products, reductions
from argand.program.builder import Check, Trace, building, compact, prune
from argand.program.elementwise import Map
from argand.program.graph import Block, Composite, Step
from argand.types import dims, dtypes
from argand.types.dims import Dim
from argand.types.specs import shape_of

_REDUCTIONS = {"add": "ReduceSum", "multiply": "ReduceProd", "minimum": "ReduceMin", "maximum": "ReduceMax"}
_SCATTERS = {None: "none", "add": "add", "multiply": "mul", "minimum": "min", "maximum": "max"}
_HINT = 4800


def write_native_form(site: PortableSite) -> str:
    node = site.node
    assert node.call
    if not node.call.operator.lowering or node.subgraphs:
        raise Decline("it has no native form to write out")
    writer, trace = _Writer(site.draft), Trace()
    try:
        with building(trace) as program:
            inputs = [term and _input(site, at, writer, trace) for at, term in enumerate(site.inputs)]
            results = node.call.lower(inputs, {})
            if not all(isinstance(result, Value) for result, name in zip(results, node.outputs) if name):
                raise Decline("its results are not tensors")
            program.outputs = tuple(result for result, name in zip(results, node.outputs) if name)
            writer.block(prune(program))
    except LOWERING_ERRORS as error:
        raise Decline(f"its native form cannot be written out: {error}") from None
    site.give([writer.guarded(result) if name else None for result, name in zip(results, node.outputs)])
    return f"replaced {node.op_type} by its native form" + ", which checks its sizes" * bool(writer.broken)


def _input(site: PortableSite, position: int, writer: _Writer, trace: Trace) -> Value:
    term, shape, array = site.inputs[position], site.shape(position), site.constant(position)
    if array is not None and array.dtype != dtypes.STRING:
        return constant(array)
    if shape is None or term.dtype is None:
        raise Decline(f"the dtype or the rank of {term.name!r} is not known")
    labels = shape_of(site.typed.inputs[position]) or shape
    sizes: list[Dim] = []
    for axis, (size, label) in enumerate(zip(shape, labels)):
        key = label or (position, axis)
        if size is None and key not in writer.named:
            symbol = writer.named[key] = trace.symbol(_HINT)
            writer.sizes[symbol.key] = site.draft.size(term, axis)
        sizes.append(writer.named[key].dim if size is None else size)
    value = Value(term.dtype, tuple(sizes))
    writer.terms[value] = term
    return value


class _Writer:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.named: dict[Any, dims.Symbol] = {}
        self.sizes: dict[str, Term] = {}
        """Each a vector of one element."""
        self.terms: dict[Value, Term] = {}
        self.loose: dict[Value, Term] = {}
        """Terms that only broadcast to their values' shapes."""
        self.broken: list[Term] = []
        """For each size that the lowering assumed, whether the assumption fails."""

    def block(self, block: Block) -> None:
        for step in list(block.steps):
            if isinstance(step.primitive, movement.Broadcast):
                self.loose[step.outputs[0]] = self.broadcastable(step.inputs[0])
            elif isinstance(step.primitive, Map):
                (result,), operands = step.outputs, list(map(self.broadcastable, step.inputs))
                table = self.terms if any(value in self.terms for value in step.inputs) else self.loose
                table[result] = write_map(self.draft, step.primitive.function, operands, result.dtype)
            else:
                self.terms.update(zip(step.outputs, self._step(step)))

    def guarded(self, value: Value) -> Term:
        """The value, behind a Gather that is out of range unless every assumption holds."""
        d, term = self.draft, self.term(value)
        if not self.broken:
            return term
        index = d.cast(functools.reduce(operator.or_, self.broken), dtypes.INT64)
        return d.op("Gather", d.expand_dims(term, 0), d.squeeze(index, 0))

    def broadcastable(self, value: Value) -> Term:
        if value.constant is not None:
            return self.draft.constant(compact(value.constant))
        return self.terms.get(value) or self.loose.get(value) or self.term(value)

    def term(self, value: Value) -> Term:
        d = self.draft
        if value not in self.terms:
            if value.known is not None and value.constant is None:
                shaped = d.op("Reshape", self.vector(value.known.ravel().tolist()), self.vector(value.shape))
                self.terms[value] = d.cast(shaped, value.dtype)
            elif value.constant is not None and compact(value.constant).size == value.constant.size:
                self.terms[value] = d.constant(value.constant)
            else:
                self.terms[value] = d.op("Expand", self.broadcastable(value), self.vector(value.shape))
        return self.terms[value]

    def vector(self, sizes: Iterable[Dim]) -> Term:
        sizes = list(sizes)
        if dims.is_static(sizes):
            return self.draft.constant(sizes, dtypes.INT64)
        return self.draft.concatenate([self.size(size) for size in sizes], 0)

    def size(self, size: Dim) -> Term:
        if not isinstance(size, dims.Symbolic):
            return self.draft.constant([size], dtypes.INT64)
        if size.key not in self.sizes:
            terms = (
                functools.reduce(operator.mul, map(self._atom, atoms), self.size(factor))
                for atoms, factor in size.terms.items()
            )
            self.sizes[size.key] = functools.reduce(operator.add, terms)
        return self.sizes[size.key]

    def _atom(self, atom: dims.Atom) -> Term:
        if not isinstance(atom, dims.Call):
            return self.sizes[atom.key]
        function = {"floordiv": "floor_divide", "min": "minimum", "max": "maximum"}[atom.function]
        return write_map(self.draft, function, [self.size(atom.left), self.size(atom.right)], dtypes.INT64)

    def _positions(self, start: Dim, step: Dim, count: Dim) -> Term:
        return self.draft.arange(self.size(count)) * self.size(step) + self.size(start)

    def _reshaped(self, x: Term, shape: Iterable[Dim]) -> Term:
        return self.draft.op("Reshape", x, self.vector(shape), allowzero=1)

    def _step(self, step: Step) -> Sequence[Term]:
        d, primitive = self.draft, step.primitive
        if isinstance(primitive, Composite) and not isinstance(primitive, reductions.ArgReduce):
            with building() as block:
                results = primitive.decompose(*step.inputs)
            block.outputs = results if isinstance(results, tuple) else (results,)
            self.block(prune(block))
            return [self.term(result) for result in block.outputs]
        inputs = [self.term(value) for value in step.inputs]
        match primitive:
            case Check(condition, None) if condition:
                dim = self.size(condition.dim)
                fails = {"==": abs(dim) > 0, "!=": d.equal(dim, 0), ">=": dim < 0}
                self.broken.append(fails[condition.relation])
            case Check(condition) if condition:
                pass  # Input that breaks a requirement has no right result in any case.
            case Check():
                raise Decline("a size depends on its data")
            case indexing.Measure(symbols):
                self.sizes.update({s.key: d.op("Gather", inputs[0], [at]) for at, s in enumerate(symbols)})
            case fourier.FFT():
                return self._transform(primitive, inputs)
            case _:
                return [self._tensor(step, *inputs)]
        return []

    def _transform(self, fft: fourier.FFT, parts: list[Term]) -> list[Term]:
        name = {"real": "RealFFT", "hermitian": "HermitianFFT"}.get(fft.kind, "FFT")
        inverse = fft.kind in ("inverse", "hermitian")
        attributes = {
            "axes": [fft.axis],
            "inverse": int(inverse),
            "norm": "forward" if inverse else "backward",
        }
        results = [self.draft.term(parts[0].dtype) for _ in range(1 if fft.kind == "hermitian" else 2)]
        self.draft.add(name, [*parts, self.size(fft.length)], results, attributes, own.name)
        return results

    def _tensor(self, step: Step, *inputs: Term) -> Term:
        d, shape = self.draft, step.outputs[0].shape if step.outputs else ()
        match step.primitive:
            case movement.Reshape():
                return self._reshaped(inputs[0], shape)
            case movement.Transpose(order):
                return d.op("Transpose", inputs[0], perm=order)
            case movement.Slice(region):
                return self._slice(inputs[0], region, step.inputs[0].shape)
            case movement.Windows(strides, dilations):
                return self._windows(inputs[0], strides, dilations, shape)
            case movement.Assemble(regions):
                return self._assembled(inputs, regions, shape)
            case movement.Iota():
                return d.arange(self.size(shape[0]))
            case indexing.Gather():
                return d.op(
                    "Gather", d.op("Reshape", inputs[0], [-1]), self._flat(inputs[1:], step.inputs[0].shape)
                )
            case indexing.Scatter(function):
                return self._scattered(inputs[0], self._flat(inputs[2:], shape), inputs[1], shape, function)
            case products.MatMul():
                return d.op("MatMul", *inputs)
            case products.Conv(strides, dilations, pads, groups):
                widths = self.vector([side[end] for end in (0, 1) for side in ((0, 0), (0, 0), *pads)])
                padded = d.op("Pad", inputs[0], widths)
                return d.op("Conv", padded, inputs[1], strides=strides, dilations=dilations, group=groups)
            case reductions.Reduce(function, axes):
                return d.op(_REDUCTIONS[function], inputs[0], list(axes), keepdims=1)
            case reductions.ArgReduce(function, axis):
                op_type = "ArgMax" if function == "maximum" else "ArgMin"
                return d.op(op_type, inputs[0], axis=axis, dtype=dtypes.INT64)
            case reductions.Scan("add", axis):
                return d.op("CumSum", inputs[0], axis)
            case reductions.ArgSort(axis, descending):
                results = d.term(inputs[0].dtype), d.term(dtypes.INT64)
                d.add(
                    "TopK",
                    [inputs[0], self.size(shape[axis])],
                    results,
                    {"axis": axis, "largest": int(descending)},
                )
                return results[1]
        raise Decline(f"ONNX has nothing like its {type(step.primitive).__name__}")

    def _slice(self, x: Term, region: movement.Region, whole: dims.Shape) -> Term:
        for axis, (start, step, count) in enumerate(zip(region.starts, region.steps, region.shape)):
            if step < 0:
                x = self.draft.op("Gather", x, self._positions(start, step, count), axis=axis)
            elif step > 1 or not dims.same(count, whole[axis]):
                x = self.draft.op(
                    "Slice", x, self.size(start), self.size(start + step * count), [axis], [step]
                )
        return x

    def _windows(self, x: Term, strides: dims.Shape, dilations: Sequence[int], shape: dims.Shape) -> Term:
        d, count = self.draft, len(strides)
        lead = len(shape) - 2 * count
        for at, (stride, dilation) in enumerate(zip(strides, dilations)):
            starts = d.expand_dims(self._positions(0, stride, shape[lead + at]), -1)
            x = d.op(
                "Gather",
                x,
                starts + self._positions(0, dilation, shape[lead + count + at]),
                axis=lead + 2 * at,
            )
        return d.op(
            "Transpose", x, perm=[*range(lead), *range(lead, len(shape), 2), *range(lead + 1, len(shape), 2)]
        )

    def _assembled(
        self, parts: Sequence[Term], regions: Sequence[movement.Region], shape: dims.Shape
    ) -> Term:
        d = self.draft
        if (axis := _joining_axis(regions, shape)) is not None:
            return d.concatenate(parts, axis)
        whole = d.op("Expand", d.constant(0, parts[0].dtype), self.vector(shape))
        for part, region in zip(parts, regions):
            spans = enumerate(zip(region.starts, region.steps, region.shape))
            grid = [
                self._reshaped(self._positions(*span), [span[2], *[1] * (len(shape) - at - 1)])
                for at, span in spans
            ]
            whole = self._scattered(whole, self._flat(grid, shape), part, shape)
        return whole

    def _flat(self, indices: Sequence[Term], shape: dims.Shape) -> Term:
        """Positions in the flattened tensor. A negative index counts from the end of its axis."""
        flat = None
        for index, size in zip(indices, map(self.size, shape)):
            size = self.draft.squeeze(size, 0)
            index = self.draft.where(index < 0, index + size, index)
            flat = index if flat is None else flat * size + index
        return flat or self.draft.constant(0, dtypes.INT64)

    def _scattered(
        self, x: Term, places: Term, updates: Term, shape: dims.Shape, function: str | None = None
    ) -> Term:
        flat = (self.draft.op("Reshape", term, [-1]) for term in (x, places, updates))
        return self._reshaped(self.draft.op("ScatterElements", *flat, reduction=_SCATTERS[function]), shape)


def _joining_axis(regions: Sequence[movement.Region], shape: dims.Shape) -> int | None:
    """The axis along which the regions lie end to end, if they do."""
    for axis in range(len(shape)):
        end: Dim = 0
        for region in regions:
            starts = tuple(end if at == axis else 0 for at in range(len(shape)))
            sizes = (*shape[:axis], region.shape[axis], *shape[axis + 1 :])
            if set(region.steps) != {1} or not dims.same_shape(
                (*region.starts, *region.shape), (*starts, *sizes)
            ):
                break
            end += region.shape[axis]
        else:
            return axis
    return None
