"""Layers behind dequantisers, said as the integer operators that they stand for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from argand.model import Graph, Node
from argand.model.draft import Draft, Term
from argand.model.patterns import Nodes
from argand.program.patterns import Op, Var, first, refuse_unless, rule
from argand.rewrite.fold import fold_constants
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.specs import Spec, dtype_of

_DEEPEST = (1 << 31) // (255 * 255)
"""The most 8-bit products whose sum fits an int32."""

_BITS = {
    np.dtype(kind): bits for kind, bits in (("i1", 8), ("u1", 8), (ml_dtypes.int4, 4), (ml_dtypes.uint4, 4))
}
_BLOCK = 32
"""For weights that have one scale for a whole column."""

_STEPS, _WEIGHTS = (Op("DequantizeLinear", Var(name), ..., name=f"{name}_node") for name in ("x", "w"))


class _Quantized(NamedTuple):
    scale: Array
    zero: Array
    axis: int
    block: int

    def varies_along(self, axis: int, weights: Array) -> bool:
        """Whether it has one scale for each position of an axis, or else for each block along it."""
        sizes = list(weights.shape)
        sizes[axis] = -(-sizes[axis] // (self.block or 1))
        expected = tuple(sizes) if self.block else (sizes[axis],)
        return self.axis in (axis, axis - weights.ndim) and self.scale.shape == expected


def in_integers(graph: Graph) -> Graph:
    if not any(node.op_type == "DequantizeLinear" for scope in graph.scopes() for node in scope.nodes):
        return graph
    graph = fold_constants(graph, kept={"DequantizeLinear"})
    return _rewritten(graph, Draft(graph.names()), {}, {})


def _rewritten(graph: Graph, draft: Draft, outer: Mapping[str, Any], types: Mapping[str, Spec]) -> Graph:
    own = dict.fromkeys([*graph.inputs, *(name for node in graph.nodes for name in node.outputs)])
    # `None` hides a constant that an input overrides, or an outer one of the same name.
    constants, specs = {**outer, **graph.constants, **own}, {**types, **graph.specs}
    writer, subject = _Writer(draft, constants, specs), Nodes(graph.nodes)
    layers = (Op(kind, _STEPS, _WEIGHTS, ..., name="node") for kind in ("Conv", "MatMul", "Gemm"))
    rules = [
        rule(*layers)(writer.integer_layer),
        rule(Op("MatMul", Var("x"), _WEIGHTS, name="node"))(writer.few_bits),
    ]
    with draft.nested() as scope:
        for node in graph.nodes:
            draft.origin = node.name or "".join(node.outputs[:1])  # An error must lead back to the model.
            if node.call and node.call.built_in and (write := first(rules, subject, node)):
                draft.add("Identity", [write()], [Term(draft, node.outputs[0], None)])
            else:
                scope.nodes.append(
                    node.with_subgraphs(lambda inner: _rewritten(inner, draft, constants, specs))
                )
    constants, specs = {**graph.constants, **scope.constants}, {**scope.specs, **graph.specs}
    return replace(graph, nodes=tuple(scope.nodes), constants=constants, specs=specs)


class _Writer:
    """Each rule gives a function that writes its nodes, as steering may yet decline it."""

    def __init__(self, draft: Draft, constants: Mapping[str, Any], specs: Mapping[str, Spec]) -> None:
        self.draft, self.constants, self.specs = draft, constants, specs

    def integer_layer(self, node: Node, x: str, x_node: Node, w: str, w_node: Node) -> Callable[[], Term]:
        d, settings, weights, is_conv = self.draft, node.attributes, self._weights(w), node.op_type == "Conv"
        of_x, of_w = self._quantized(x_node), self._quantized(w_node)
        refuse_unless(_BITS[of_x.zero.dtype] == _BITS[weights.dtype] == 8, "they are not both bytes")
        refuse_unless(weights.ndim > 2 if is_conv else weights.ndim == 2, "the weights have another rank")
        plain = settings.get("alpha", 1) == settings.get("beta", 1) == 1 and not settings.get("transA")
        refuse_unless(plain, "it scales or transposes its input")
        filters = 0 if is_conv or settings.get("transB") else 1
        by_filter = not of_w.block and of_w.varies_along(filters, weights)
        refuse_unless(
            of_x.scale.size == 1 and (of_w.scale.size == 1 or by_filter), "a scale varies along a sum"
        )
        refuse_unless(0 < weights.size <= _DEEPEST * weights.shape[filters], "a sum could overflow")

        def write() -> Term:
            zeros = d.constant(of_x.zero), d.constant(of_w.zero.ravel())
            operands = (
                self._term(x),
                d.constant(weights.T) if settings.get("transB") else self._term(w),
                *zeros,
            )
            kind, attributes = ("ConvInteger", settings) if is_conv else ("MatMulInteger", {})
            space = [1] * (weights.ndim - 2)
            y = d.cast(d.op(kind, *operands, dtype=np.int32, **attributes), np.float32)
            y = y * d.constant((of_x.scale.ravel() * of_w.scale.ravel()).reshape(-1, *space))
            for bias in map(self._term, filter(None, node.inputs[2:])):
                y = y + (d.op("Reshape", bias, [len(weights), *space]) if is_conv else bias)
            return y

        return write

    def few_bits(self, node: Node, x: str, w: str, w_node: Node) -> Callable[[], Term]:
        d, weights, of_w = self.draft, self._weights(w), self._quantized(w_node)
        refuse_unless(weights.ndim == 2 and weights.size, "the weights are no matrix")
        is_in_order = of_w.scale.size == 1 or of_w.varies_along(0 if of_w.block else 1, weights)
        refuse_unless(is_in_order, "its scales lie along another axis")
        (depth, columns), bits = weights.shape, _BITS[weights.dtype]
        size = of_w.block if 0 < of_w.block < depth else _BLOCK
        blocks = -(-depth // size)
        refuse_unless(size % 2 == 0, "a block is not of whole bytes")

        def packed(steps: Array) -> Term:
            """Signed steps move up to be unsigned, and their zeros with them."""
            fields = (steps.astype(np.int16) - ml_dtypes.iinfo(weights.dtype).min).astype(np.uint8).T
            fields = np.pad(fields, [(0, 0), (0, fields.shape[1] % (8 // bits))])
            return d.constant(fields[:, ::2] | fields[:, 1::2] << 4 if bits == 4 else fields)

        def write() -> Term:
            scales, zeros = (np.broadcast_to(part, (blocks, columns)) for part in (of_w.scale, of_w.zero))
            codes = packed(np.pad(weights.astype(np.int16), [(0, -depth % size), (0, 0)]))
            sizes = {"K": depth, "N": columns, "bits": bits, "block_size": size}
            operands = self._term(x), codes, d.constant(scales.T), packed(zeros)
            return d.op("MatMulNBits", *operands, domain="com.microsoft", **sizes)

        return write

    def _term(self, name: str) -> Term:
        return Term(self.draft, name, dtype_of(self.specs.get(name)))

    def _weights(self, name: str) -> Array:
        refuse_unless(self.constants.get(name) is not None, "its weights are not constant")
        return self.constants[name]

    def _quantized(self, node: Node) -> _Quantized:
        inputs: list[Any] = [self.constants.get(name) for name in node.inputs if name]
        steps, scale, *zero = inputs
        dtype = dtype_of(self.specs.get(node.inputs[0])) if steps is None else steps.dtype
        refuse_unless(
            node.call and node.call.built_in and dtype in _BITS, "its steps are not narrow integers"
        )
        refuse_unless(scale is not None and all(x is not None for x in zero), "its scale is not constant")
        is_single = scale.dtype == dtypes.FLOAT32 and node.attributes.get("output_dtype", 0) in (0, 1)
        refuse_unless(is_single and all(x.size == scale.size for x in zero), "its scale is not float32")
        zeros = zero[0].reshape(scale.shape) if zero else np.zeros(scale.shape, dtype)
        if scale.size == 1:  # The axis and the block then mean nothing.
            return _Quantized(scale.reshape(()), zeros.reshape(()), 0, 0)
        block = node.attributes.get("block_size", 0)
        refuse_unless(block >= 0, "its block is negative")
        return _Quantized(scale, zeros, node.attributes.get("axis", 1), block)
