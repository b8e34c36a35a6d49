"""Comparing an exported file with the module itself, and finding the operator to blame if they differ."""

from __future__ import annotations

import math
import operator
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import sympy
import torch
from torch import Tensor, fx

from argand.interpret import Interpreter
from argand.model import Graph, Model, bind, read_model
from argand.model.draft import RANDOM
from argand.model.signature import Group, Leaf, Tree, entries_of
from argand.ops import Domain
from argand.ops.catalogue import Catalogue
from argand.pytorch import dynamic, progress
from argand.pytorch.capture import weight_name
from argand.pytorch.convert import Converted
from argand.pytorch.internals import OpOverload
from argand.pytorch.keeping import kept
from argand.pytorch.nodes import DEFERRED
from argand.pytorch.places import Place
from argand.pytorch.refusals import REFUSAL
from argand.pytorch.sizes import expression
from argand.pytorch.state import next_name
from argand.pytorch.structure import Arguments, fresh_copy
from argand.pytorch.variants import chosen
from argand.pytorch.walk import describe
from argand.types import dtypes
from argand.types.arrays import Array, as_pairs
from argand.types.compare import disagreement
from argand.types.errors import ArgandError, Fail, InvalidArgument, Unsupported
from argand.types.torch_arrays import to_array, to_tensor

_NARROW_TOLERANCE = {dtypes.FLOAT16: 1e-2, dtypes.BFLOAT16: 8e-2}
"""Ten units in the last place. PyTorch and ONNX round such values at different points."""

_NEGLIGIBLE = 1e-6
"""The error allowed in a result that PyTorch gives as all zeros."""


_OTHER_SIZES: tuple[tuple[Callable[[int], int], ...], ...] = (
    (lambda size: size * 3 // 4 & ~1, lambda size: size // 2),
    (lambda size: size + max(size // 4, 1) | 1, lambda size: size * 2),
    (lambda size: size // 3 | 1,),
)
"""A smaller even size, a larger odd one and a small odd one, with others for a module that refuses them."""

_NUDGE = 1e-6
"""By this share the inputs are changed, to see whether the module itself amplifies rounding errors."""


@dataclass(frozen=True)
class Check:
    module: Any
    arguments: Arguments
    variants: Sequence[Converted]
    domains: Sequence[Domain]
    tolerance: float
    warned: Collection[Place]
    """The branches of which the user knows already that they stay one-sided."""

    def run(self, path: Path) -> None:
        """Raise if the file is wrong on the example, or at another size that it does not refuse."""
        progress.begin("checking the example")
        model, example = read_model(path), self.arguments.tensors
        with kept(self.module):
            first, second = self._eager(example), self._eager(example)
        if name := self._first_to_differ(second, first):
            raise Unsupported(
                f"the module's {name!r} changes from call to call, and the file would not. Keep what it "
                "remembers in a buffer that exists before the first call, and it becomes state"
            )
        if fault := self._fault(model, example, first):
            raise Fail(f"no file was written, because on the example {fault}")
        told = {place.brief for place in self.warned}
        for other, expected in self._other_sizes():
            shapes = ", ".join(f"{name} {list(x.shape)}" for name, x in other.items())
            progress.begin(f"checking {shapes}")
            fault = self._fault(model, other, expected)
            if fault and (refusal := re.search(rf"{REFUSAL} .*, because of ([^\s)]+)", fault)):
                if refusal[1] not in told and not self._only_broadcasts(dynamic.sizes(self._axes, other)):
                    told.add(refusal[1])
                    warnings.warn(f"the module takes {shapes}, but {refusal[0]}", stacklevel=5)
            elif fault and not self._is_touchy(other, expected):
                raise Fail(
                    f"no file was written, because it is not right at every size. With {shapes}, {fault}"
                )

    def _other_sizes(self) -> Iterator[tuple[dict[str, Tensor], dict[str, Array]]]:
        """Inputs that the module takes, with its results."""
        axes = [axis for axis in self._axes if not all(axis in x.assumptions.fixed for x in self.variants)]
        tried = [dynamic.sizes(axes, self.arguments.tensors)]
        for changes in (*_OTHER_SIZES, self._shortenings()):
            for change in changes:
                other = dynamic.resized(axes, self.arguments.tensors, partial(_unless_empty, change))
                if other and (sizes := dynamic.sizes(axes, other)) not in tried:
                    tried.append(sizes)
                    try:
                        with kept(self.module):
                            expected = self._eager(other)
                    except ArgandError:
                        continue
                    yield other, expected
                    break

    def _shortenings(self) -> Iterator[Callable[[int], int]]:
        """Changes to sizes far below the example's, at which a branch turns that no variant serves."""
        example = dynamic.sizes(self._axes, self.arguments.tensors)
        for halvings in range(3, max(example.values(), default=0).bit_length()):
            change = partial(_halved, halvings)
            sizes = {axis: change(size) for axis, size in example.items()}
            if not any(variant.assumptions.branches_hold(sizes) for variant in self.variants):
                yield change

    def _only_broadcasts(self, sizes: Mapping[dynamic.Axis, int]) -> bool:
        """Whether the module takes sizes that should be equal just because one of them is 1."""
        assumptions = chosen(self.variants, sizes).assumptions
        broken = [
            x for x in assumptions.made.values() if assumptions.nearby.holds(x.condition, sizes) is False
        ]
        ones = {assumptions.symbols[axis] for axis, size in sizes.items() if size == 1}
        return bool(broken) and all(
            not x.is_modules and isinstance(x.condition, sympy.Eq) and ones & set(x.condition.args)
            for x in broken
        )

    def _is_touchy(self, tensors: Mapping[str, Tensor], expected: Mapping[str, Array]) -> bool:
        """Whether these inputs, which are cut from the example or repeat it, have no reliable result."""
        generator = torch.Generator().manual_seed(0)
        nudged = {
            path: x * (1 + _NUDGE * torch.randn(x.shape, generator=generator)).to(x)
            if x.is_floating_point() or x.is_complex()
            else x
            for path, x in tensors.items()
        }
        try:
            with kept(self.module):
                return self._first_to_differ(self._eager(nudged), expected) is not None
        except ArgandError:
            return True

    def _first_to_differ(self, actual: Mapping[str, Array], expected: Mapping[str, Array]) -> str | None:
        pairs = ((name, as_pairs(actual[name]), as_pairs(array)) for name, array in expected.items())
        return next((name for name, got, wanted in pairs if _difference(got, wanted, self.tolerance)), None)

    @property
    def converted(self) -> Converted:
        """All variants have its inputs and outputs."""
        return self.variants[0]

    @property
    def _axes(self) -> list[dynamic.Axis]:
        return list(self.converted.assumptions.symbols)

    @property
    def _buffers(self) -> dict[str, str]:
        return {name: weight_name(target) for target, name in self.converted.buffers.items()}

    def _held(self) -> dict[str, Array]:
        return {name: to_array(self.module.get_buffer(path)).copy() for name, path in self._buffers.items()}

    def _eager(self, tensors: Mapping[str, Tensor]) -> dict[str, Array]:
        """What each of the file's outputs should be."""
        args, kwargs = self.arguments.rebuild(list(map(fresh_copy, tensors.values())))
        with (
            torch.no_grad(),
            torch.random.fork_rng(devices=[]),
            # A transformer's fast path, which was not captured, zeroes the positions that are padding.
            mock.patch.object(torch.backends.mha, "_is_fastpath_enabled", False),
            _on_copies(self.module, self._buffers.values()),
        ):
            try:
                result = self.module(*args, **kwargs)
            except Exception as error:
                raise InvalidArgument(f"the module itself fails on the example: {error}") from error
            expected = {next_name(name): array for name, array in self._held().items()}
        return expected | dict(_outputs(self.converted.signature.result, result))

    def _fault(
        self, model: Model, tensors: Mapping[str, Tensor], expected: Mapping[str, Array]
    ) -> str | None:
        feeds = {path: to_array(tensor) for path, tensor in tensors.items()} | self._held()
        try:
            actual = _run(model, {name: as_pairs(array) for name, array in feeds.items()}, self.domains)
        except ArgandError as error:
            return f"the exported model fails: {error}"
        variant = chosen(self.variants, dynamic.sizes(self._axes, tensors))
        random = _random_values(variant.model.graph)
        for name, array in expected.items():
            tolerance = math.inf if name in random else self.tolerance
            if difference := _difference(actual[name], as_pairs(array), tolerance):
                blame = _blame(variant, feeds, self.domains, self.tolerance)
                return f"the exported model's {name!r} {difference}.\n{blame}"
        return None


def _unless_empty(change: Callable[[int], int], size: int) -> int:
    return change(size) or size


def _halved(times: int, size: int) -> int:
    return max(size >> times, min(size, 2))


def _outputs(tree: Tree, value: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(tree, Leaf):
        yield tree.name, to_array(value).copy() if isinstance(value, Tensor) else np.asarray(value)
    elif isinstance(tree, Group):
        _, entries = entries_of(value) or (None, {})
        if set(entries) != set(tree.entries):
            raise Fail(f"the module returned the entries {list(tree.entries)}, and then {list(entries)}")
        for key, entry in tree.entries.items():
            yield from _outputs(entry, entries[key])


@contextmanager
def _on_copies(module: Any, buffers: Iterable[str]) -> Iterator[None]:
    """Let a module update copies of its buffers, so that an export leaves it as it was."""
    owners = [(module.get_submodule(path), name) for path, _, name in (x.rpartition(".") for x in buffers)]
    originals = [getattr(owner, name) for owner, name in owners]
    for (owner, name), original in zip(owners, originals):
        setattr(owner, name, original.clone())
    try:
        yield
    finally:
        for (owner, name), original in zip(owners, originals):
            setattr(owner, name, original)


def _run(model: Model, feeds: Mapping[str, Array], domains: Sequence[Domain]) -> dict[str, Array]:
    graph = bind(model, Catalogue(domains)).graph
    with np.errstate(all="ignore"):
        return dict(zip(graph.outputs, Interpreter(graph).run([feeds[name] for name in graph.inputs])))


def _random_values(graph: Graph) -> set[str]:
    """The values that depend on chance, of which only the dtype and the shape can be checked."""
    random: set[str] = set()
    for node in graph.nodes:
        inner = [node, *(other for subgraph in node.subgraphs.values() for other in subgraph.walk())]
        if any(other.op_type in RANDOM for other in inner) or not random.isdisjoint(node.reads):
            random.update(node.outputs)
    return random


def _difference(actual: Array, expected: Array, tolerance: float) -> str | None:
    """How a result is wrong, as the rest of a sentence."""
    how = disagreement(
        actual, expected, max(tolerance, _NARROW_TOLERANCE.get(expected.dtype, 0)), _NEGLIGIBLE
    )
    return how and f"differs from PyTorch's {how}"


def _blame(
    converted: Converted, feeds: Mapping[str, Array], domains: Sequence[Domain], tolerance: float
) -> str:
    """Give each operator the inputs that it had in the file, and see what PyTorch makes of them."""
    values = _run(replace(converted.model, graph=converted.everything), feeds, domains)
    random = _random_values(converted.everything)

    sizes = {
        expression(symbolic): size
        for node, name in converted.traced.items()
        for symbolic, size in zip(getattr(node.meta.get("val"), "shape", ()), np.shape(values[name]))
        if expression(symbolic).is_Symbol
    }

    def value_of(node: fx.Node) -> Any:
        if node in converted.traced:
            return to_tensor(np.asarray(values[converted.traced[node]]))
        return node.meta["val"].node.pytype(expression(node.meta["val"]).subs(sizes))

    for node, name in converted.traced.items():
        maker = node.args[0] if node.target is operator.getitem else node
        assert isinstance(maker, fx.Node)
        if not isinstance(maker.target, OpOverload) or maker.target is DEFERRED or name in random:
            continue
        try:
            args, kwargs = fx.map_arg((maker.args, maker.kwargs), value_of)
            result = maker.target(*args, **kwargs)
        except Exception:  # An operator that cannot be run on its own cannot be blamed.
            continue
        expected = to_array(result if maker is node else result[node.args[1]])
        if _difference(as_pairs(np.asarray(values[name])), as_pairs(expected), tolerance):
            return (
                f"The first operator to differ is {describe(maker)}\n"
                "If its result is not unique, as eigenvectors and ties are not, pass check=False"
            )
    return (
        "No one operator differs. Either the module amplifies rounding errors, and needs a higher "
        "`tolerance`, or it depends on something that changes between calls and is not a tensor"
    )
