"""From PyTorch's operators to ONNX nodes.

The captured graph is run on tensors that have a shape and a dtype but no values, each standing for an ONNX
value. An operator is folded if its inputs are constant. Otherwise it is given to the first of these that can
take it: one of our rules, PyTorch's translation, PyTorch's decomposition. Rules and decompositions are
themselves PyTorch code, whose operators come back here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from argand.model import Graph, Node
from argand.pytorch import rules
from argand.pytorch.builder import Builder, worth_folding
from argand.pytorch.decompose import decomposition, out_of_place
from argand.pytorch.haste import Blanks
from argand.pytorch.internals import (
    FakeTensor,
    FakeTensorMode,
    OpOverload,
    TorchDispatchMode,
    pop_mode_temporarily,
    tree_leaves,
    tree_map,
    tree_map_only,
    unset_fake_temporarily,
)
from argand.pytorch.nodes import OPSET, Form, Subgraph
from argand.pytorch.promote import promoted
from argand.pytorch.sizes import SYMBOLIC, Sizes, expression, fixed
from argand.pytorch.torchlib import Torchlib, translations
from argand.types import dtypes
from argand.types.errors import ArgandError, Unsupported
from argand.types.specs import TensorSpec
from argand.types.torch_arrays import numpy_dtype, to_array, to_tensor


@dataclass
class _Value:
    """What a tensor stands for."""

    name: str
    writes: list[str] = field(default_factory=list)
    """The in-place operators applied to its memory, which its views share."""
    seen: int = 0
    """How many of them `name` reflects."""


class Translator(TorchDispatchMode):
    """The `Emitter` of the rules."""

    def __init__(self, builder: Builder, fake_mode: FakeTensorMode) -> None:
        super().__init__()
        assert fake_mode.shape_env
        self.builder, self.sizes = builder, Sizes(builder, fake_mode.shape_env)
        self._torchlib = Torchlib(builder, self.sizes, self.name_of)
        self._values: Any = WeakIdKeyDictionary()
        self._blanks = Blanks(fake_mode)
        self._expanding: list[tuple[OpOverload, list[Any]]] = []
        self.faults: dict[Any, Exception] = {}
        """For each operator that PyTorch translated because a rule of ours broke, the rule's error."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.namespace == "prim":
            return op(*args, **(kwargs or {}))
        return self.call(op, args, kwargs or {})

    def tensor(self, name: str, like: Form | Tensor) -> Tensor:
        """A new tensor that stands for a value. It is contiguous, and is no lazy conjugate or negation."""
        tensor = self._blanks.new(like.dtype, like.shape)
        self._values[tensor] = _Value(name)
        if name not in self.builder.constants:
            self.builder.specs[name] = self.spec(like)
        return tensor

    def spec(self, like: Form | Tensor) -> TensorSpec:
        return TensorSpec(numpy_dtype(like.dtype), tuple(map(self.sizes.label, like.shape)))

    def name_of(self, tensor: Tensor) -> str:
        value = self._values.get(tensor)
        if value is None:
            data = tensor.constant if isinstance(tensor, FakeTensor) else tensor
            if data is None:
                raise Unsupported("it reads a tensor that PyTorch made out of sight")
            with unset_fake_temporarily():
                return self.builder.constant(to_array(data))
        if value.seen != len(value.writes):
            raise Unsupported(f"PyTorch's decomposition of it applies {value.writes[-1]} through a view")
        return value.name

    def emit(
        self,
        op_type: str,
        inputs: Sequence[Any],
        outputs: Sequence[Form | Tensor],
        attributes: Mapping[str, Any],
        domain: str,
        version: int,
        opaque: bool = False,
    ) -> list[Tensor]:
        with pop_mode_temporarily():
            names = tuple(map(self._input, inputs))
            given = {key: self._attribute(value) for key, value in attributes.items() if value is not None}
            node = Node(op_type, names, (), given, domain, version if domain else OPSET)
            specs = [self.spec(like) for like in outputs]
            made = self.builder.append(node, specs, True) if opaque else self.builder.add(node, specs)
            return [self.tensor(name, like) for name, like in zip(made, outputs)]

    def scalar(self, number: Any, dtype: torch.dtype) -> Tensor:
        with pop_mode_temporarily():
            if isinstance(number, SYMBOLIC):
                return self.tensor(self.sizes.scalar(number, numpy_dtype(dtype)), Form(dtype, ()))
            with unset_fake_temporarily():
                exact = {float: torch.float64, complex: torch.complex128}.get(type(number))
                array = to_array(torch.tensor(number, dtype=exact).to(dtype))
            return self.tensor(self.builder.constant(array), Form(dtype, ()))

    def is_zero(self, x: Tensor) -> bool:
        return self.builder.is_zero(self.name_of(x))

    def learn_number(self, number: Any, holder: Tensor) -> None:
        self.sizes.learn_scalar(self.name_of(holder), number)

    def _input(self, given: Any) -> str:
        if given is None:
            return ""
        return self.name_of(given) if isinstance(given, Tensor) else self.sizes.vector(given)

    def _attribute(self, value: Any) -> Any:
        if isinstance(value, Subgraph):
            return self._subgraph(value)
        if isinstance(value, list | tuple):
            return tuple(map(self._attribute, value))
        if isinstance(value, torch.SymInt) and fixed(value) is None:
            raise Unsupported("one of its settings is a dynamic size, where ONNX needs a fixed number")
        return int(value) if isinstance(value, bool | torch.SymInt) else value

    def _subgraph(self, subgraph: Subgraph) -> Graph:
        inputs = [self.tensor(self.builder.fresh(), like) for like in subgraph.inputs]
        names = [self.name_of(tensor) for tensor in inputs]
        with self.builder.draft.nested(sharing=True):
            with self:
                outputs = subgraph.body(*inputs)
            return self.builder.subgraph(names, [self.name_of(tensor) for tensor in outputs])

    def call(self, op: Any, args: Any, kwargs: Mapping[str, Any], result: Any = None) -> Any:
        """Translate one operator. `result`, if given, has the dtypes and shapes that it must give."""
        args, kwargs = tree_map_only(SYMBOLIC, _settled, (args, kwargs))
        # Some decompositions write to their lists.
        args = [list(arg) if isinstance(arg, list) else arg for arg in args]
        if isinstance(op, OpOverload) and (pure := out_of_place(op)):
            return self._in_place(op, self.call(pure, args, kwargs, result), args[0])
        if result is None:
            result = op(*args, **kwargs)
        if not _tensors(result) and not rules.find(op, False):
            return result
        made = self._fold(op, args, kwargs, result)
        if made is NotImplemented:
            made = self._expand(op, args, kwargs, result)
        made = self._conform(made, result)
        if getattr(op, "is_view", False) and (base := self._values.get(args[0])):
            for tensor in _tensors(made):
                self._values[tensor] = _Value(self.name_of(tensor), base.writes, base.seen)
        return made

    def _in_place(self, op: OpOverload, new: Tensor, target: Tensor) -> Tensor:
        value = self._values[target]
        value.name = self.name_of(self._conform(new, target))
        value.writes.append(str(op))
        value.seen = len(value.writes)
        return target

    def _fold(self, op: Any, args: Any, kwargs: Mapping[str, Any], result: Any) -> Any:
        if not isinstance(op, OpOverload) or torch.Tag.nondeterministic_seeded in op.tags:
            return NotImplemented
        if any(isinstance(leaf, SYMBOLIC) for leaf in tree_leaves((args, kwargs, result))):
            return NotImplemented
        names = [self.name_of(tensor) for tensor in _tensors((args, kwargs))]
        sizes = [fixed(tensor.numel() * tensor.element_size()) for tensor in _tensors(result)]
        if not all(map(self.builder.foldable, names)) or None in sizes or "empty" in op.name():
            return NotImplemented
        given = sum(self.builder.constants[name].nbytes for name in names)
        if not worth_folding(given, sum(filter(None, sizes))) and op.name() in translations():
            return NotImplemented
        arrays = iter([self.builder.constants[name] for name in names])
        with unset_fake_temporarily():
            args, kwargs = tree_map_only(Tensor, lambda _: to_tensor(next(arrays)), (args, kwargs))
            return op(*args, **tree_map_only(torch.device, lambda _: torch.device("cpu"), kwargs))

    def _expand(self, op: Any, args: Any, kwargs: Mapping[str, Any], result: Any) -> Any:
        leaves = tree_leaves((args, kwargs, result))
        is_complex = any(isinstance(leaf, complex) for leaf in leaves) or any(
            map(Tensor.is_complex, _tensors(leaves))
        )
        signature = (
            op,
            [(leaf.dtype, leaf.ndim) if isinstance(leaf, Tensor) else repr(leaf) for leaf in leaves],
        )
        failure, own = None, len(rules.find(op, is_complex))
        if self._expanding.count(signature) < 2:
            self._expanding.append(signature)
            try:
                for at, attempt in enumerate(self._attempts(op, is_complex, result)):
                    try:
                        if (made := attempt(*args, **kwargs)) is not NotImplemented:
                            return made
                    except Exception as error:
                        failure = failure or error
                        if at < own and not isinstance(error, ArgandError):
                            self.faults.setdefault(op, error)
            finally:
                self._expanding.pop()
        raise failure or Unsupported(f"{op} has no translation{' for complex tensors' * is_complex}")

    def _attempts(self, op: Any, is_complex: bool, result: Any) -> Iterator[Callable[..., Any]]:
        def traced(function: Callable[..., Any], *first: Any) -> Callable[..., Any]:
            def attempt(*args: Any, **kwargs: Any) -> Any:
                with self:
                    return function(*first, *args, **kwargs)

            return attempt

        def borrowed(*args: Any, **kwargs: Any) -> Any:
            args, kwargs = traced(promoted, op)(args, kwargs)
            names = self._torchlib.call(translations()[op.name()], args, kwargs)
            return [self._borrowed(name, like) for name, like in zip(names, tree_leaves(result))]

        yield from (traced(rule, result) for rule in rules.find(op, is_complex))
        if isinstance(op, OpOverload):
            if not is_complex and not rules.decomposed(op) and op.name() in translations():
                yield borrowed
            if function := decomposition(op):
                yield traced(function)

    def _borrowed(self, name: str | None, like: Any) -> Tensor | None:
        if name is None or not isinstance(like, Tensor):
            return None
        spec, wanted = self.builder.specs[name], self.spec(like)
        if spec.dtype is not None and spec.dtype != wanted.dtype:
            name = self._cast(name, TensorSpec(wanted.dtype, spec.shape))
        if spec.shape is not None and len(spec.shape) != like.ndim and like.numel():
            reshape = Node("Reshape", (name, self.sizes.vector(like.shape)), (), version=OPSET)
            (name,) = self.builder.add(reshape, [wanted])
        return self.tensor(name, like)

    def _cast(self, name: str, result: TensorSpec) -> str:
        cast = Node("Cast", (name,), (), {"to": dtypes.to_onnx(result.dtype)}, version=OPSET)
        return self.builder.add(cast, [result])[0]

    def _conform(self, made: Any, result: Any) -> Any:
        """What was made, as new tensors with the structure, dtypes and symbols of PyTorch's own result."""
        remaining = iter(tree_leaves(made))

        def conform(like: Any) -> Any:
            tensor = next(remaining, None)
            if not isinstance(like, Tensor):
                return like
            if tensor is None:
                return None
            name = self.name_of(tensor)
            if tensor.dtype != like.dtype:
                name = self._cast(name, self.spec(like))
            self.sizes.learn_shape(name, like.shape)
            return self.tensor(name, like)

        return tree_map(conform, result)


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _settled(number: Any) -> Any:
    """A symbolic number as a plain one, if it has turned out to be constant."""
    return number if expression(number).free_symbols else number.node.pytype(expression(number))
