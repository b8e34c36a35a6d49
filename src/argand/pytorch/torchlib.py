"""PyTorch's own translations of real operators, which ONNX Script calls torchlib."""

from __future__ import annotations

import logging
from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any
from unittest import mock

import onnx_ir as ir
import onnxscript
import torch
from torch import Tensor

from argand.model import Function, Graph, Node
from argand.model.definitions import constant_of
from argand.model.inference import infer_node
from argand.model.inline import instantiate
from argand.model.read import Reader, read_function
from argand.model.tensors import TensorReader
from argand.pytorch.builder import Builder
from argand.pytorch.internals import OpRecorder, SymbolicTensor, get_torchlib_ops
from argand.pytorch.nodes import OPSET
from argand.pytorch.sizes import SYMBOLIC, Sizes
from argand.types import dtypes
from argand.types.specs import Spec, TensorSpec
from argand.types.torch_arrays import onnx_dtype

_SYMBOLIC_DTYPES = dict(zip(SYMBOLIC, (dtypes.INT64, dtypes.FLOAT32, dtypes.BOOL)))
_ADVICE = logging.getLogger("onnx_ir._convenience")
"""It tells the translations' authors of their empty lists."""


@cache
def translations() -> dict[str, Callable[..., Any]]:
    """By operator, such as `aten::add.Tensor`. Loading them takes a second or two."""
    return {op.qualified_name: op.function for op in reversed(get_torchlib_ops()) if not op.is_complex}


class Torchlib:
    """Runs a translation on ONNX Script's symbolic values, and copies the nodes that it makes."""

    def __init__(self, builder: Builder, sizes: Sizes, name_of: Callable[[Tensor], str]) -> None:
        self._builder, self._sizes, self._name_of = builder, sizes, name_of
        self._functions: dict[tuple[str, str], Function] = {}

    def call(self, translation: Callable[..., Any], args: Any, kwargs: Mapping[str, Any]) -> list[str | None]:
        names: dict[str, str] = {"": ""}
        args = self._argument(args, names)
        kwargs = {key: self._argument(value, names) for key, value in kwargs.items() if value is not None}
        recorder = OpRecorder(onnxscript.opset18, {})  # type: ignore[abstract]
        with onnxscript.evaluator.default_as(recorder), mock.patch.object(_ADVICE, "disabled", True):
            results = translation(*args, **kwargs)

        for (domain, name, _), function in recorder.functions.items():
            if (domain, name) not in self._functions:
                proto = function.to_function_proto()  # type: ignore[union-attr]
                self._functions[domain, name] = read_function(proto, {}, TensorReader(None))
        reader = Reader({"": OPSET}, TensorReader(None))
        for at, value in enumerate(value for node in recorder.nodes for value in node.outputs):
            value.name = f"#{at}"
        self._copy([reader.node(ir.serde.serialize_node(node)) for node in recorder.nodes], names)
        results = results if isinstance(results, Sequence) else [results]
        return [None if value is None else names[value.name] for value in results]

    def _argument(self, value: Any, names: dict[str, str]) -> Any:
        if isinstance(value, list | tuple):
            return [self._argument(item, names) for item in value]
        if isinstance(value, torch.dtype):
            return ir.DataType(onnx_dtype(value))
        if isinstance(value, torch.device | torch.layout | torch.memory_format):
            return str(value)
        if isinstance(value, SYMBOLIC):
            name = self._sizes.scalar(value, _SYMBOLIC_DTYPES[type(value)])
        elif isinstance(value, Tensor):
            name = self._name_of(value)
        else:
            return value
        names[name] = name
        spec = self._builder.specs[name]
        kind = ir.TensorType(ir.DataType(dtypes.to_onnx(spec.dtype)))
        return SymbolicTensor(onnxscript.opset18, name, ir.Shape(spec.shape or ()), kind)

    def _copy(self, nodes: Sequence[Node], names: MutableMapping[str, str]) -> None:
        """Add nodes to the builder. `names` tells, and learns, what each of their values is called there."""
        for node in nodes:
            if function := self._functions.get((node.domain, node.op_type)):
                self._inline(instantiate(function, node, f"{node.outputs[0]}/"), names)
                continue
            inputs = tuple(names[name] for name in node.inputs)
            if node.op_type == "If" and inputs[0] in self._builder.constants:
                branch = node.attributes[
                    "then_branch" if self._builder.constants[inputs[0]] else "else_branch"
                ]
                results = self._inline(branch, ChainMap({}, names))
            else:
                node = node.with_subgraphs(lambda graph: self._subgraph(graph, names))
                results = self._add(replace(node, inputs=inputs))
            names.update((old, new) for old, new in zip(node.outputs, results) if old)

    def _inline(self, graph: Graph, names: MutableMapping[str, str]) -> Sequence[str]:
        names.update({name: self._builder.constant(array) for name, array in graph.constants.items()})
        self._copy(graph.nodes, names)
        return [names[name] for name in graph.outputs]

    def _subgraph(self, graph: Graph, names: MutableMapping[str, str]) -> Graph:
        inputs = {name: self._builder.fresh() for name in graph.inputs}
        self._builder.specs.update({new: _tensor(graph.specs.get(old)) for old, new in inputs.items()})
        with self._builder.draft.nested(sharing=True):
            outputs = self._inline(graph, ChainMap(dict(inputs), names))
            return self._builder.subgraph(list(inputs.values()), outputs)

    def _add(self, node: Node) -> Sequence[str]:
        if node.domain:
            raise NotImplementedError(f"PyTorch's translation needs {node.operator_name}")
        if node.op_type == "Constant":
            return [self._builder.constant(constant_of(node))]
        if node.op_type == "Shape" and (shape := self._builder.specs[node.inputs[0]].shape) is not None:
            wanted = shape[node.attributes.get("start") : node.attributes.get("end")]
            if None not in wanted:
                return [self._sizes.vector([self._sizes.labels.get(size, size) for size in wanted])]  # type: ignore[arg-type]
        node = replace(node, version=OPSET, outputs=tuple(f"#{at}" for at in range(len(node.outputs))))
        # Inference also refuses a node that the opset does not allow.
        specs = infer_node(node, {} if node.subgraphs else self._builder.specs, self._builder.constants)
        return self._builder.add(node, list(map(_tensor, specs)))


def _tensor(spec: Spec | None) -> TensorSpec:
    return spec if isinstance(spec, TensorSpec) else TensorSpec()
