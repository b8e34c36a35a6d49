"""Running a user's inference rule: on the sizes of a run, on symbolic ones, and on what a model declares."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from argand.ops.annotations import NodeInfo
from argand.ops.framework.kernel import BrokenContract, Choice, spread
from argand.ops.framework.rules import applied
from argand.types import dims, dtypes, interrupt
from argand.types.dims import Condition, Symbol, Symbolic, spelt
from argand.types.specs import DeclaredDim, Spec, TensorSpec, dtype_of

_STAND_IN = 960
"""The value taken for an open size where a rule branches on it: long, and with many divisors."""

_LIKELY_RANKS = (2, 1, 3, 4, 5)


@dataclass(frozen=True)
class Inference:
    """An operator's rule, with one node's attributes."""

    rule: Callable[..., Any]
    choice: Choice
    node: NodeInfo

    @classmethod
    def of(cls, rule: Callable[..., Any], choice: Choice, node: NodeInfo) -> Inference:
        return cls(applied(rule, choice.attributes, node), choice, node)

    def listed(self, inputs: Sequence[Spec | None]) -> list[Spec | None]:
        """All that the rule says, however many outputs the node has."""
        result = self.rule(*self.choice.kernel.arguments(inputs))
        return [_normalised(spec) for spec in (result if isinstance(result, tuple | list) else [result])]

    def __call__(self, inputs: Sequence[Spec | None]) -> list[Spec | None]:
        """For each output of the node, what the rule and the signature say together."""
        inferred, count = self.listed(inputs), len(self.node.wanted)
        if any(self.node.wanted[len(inferred) :]):
            raise BrokenContract(f"its inference gives {len(inferred)} outputs, and the node has {count}")
        outputs = list(self.choice.outputs)
        ports = spread(self.choice.kernel.outputs, count, "outputs")
        for position, (spec, promised) in enumerate(zip(inferred, outputs)):
            if not isinstance(spec, TensorSpec):
                continue
            given, wanted = spec.dtype, dtype_of(promised)
            agree = given is None or wanted is None or given == wanted
            if not (agree and ports[position].pattern.match(spec, {})):
                raise BrokenContract(
                    f"its inference gives {TensorSpec(given)} for {self.node.output_label(position)}, "
                    f"which must be {ports[position] if wanted is None else promised}"
                )
            outputs[position] = TensorSpec(wanted if given is None else given, spec.shape)
        return outputs

    def at_load(self, inputs: Mapping[int, Spec | None]) -> list[Spec | None]:
        """What follows from the model's declarations, which may leave sizes and even ranks open.

        A failure that may be due to what was put in the gaps is left for the run, which knows the sizes.
        """
        specs = [inputs.get(position) for position in range(max(inputs, default=-1) + 1)]
        if any(dtype_of(spec) is None for spec in inputs.values()):
            return list(self.choice.outputs)
        ranked = all(spec.shape is not None for spec in specs if isinstance(spec, TensorSpec))
        for rank in (0,) if ranked else _LIKELY_RANKS:
            sizes = _OpenSizes()
            branches: list[Condition] = []
            try:
                with dims.recording_guards(branches.append):
                    outputs = self([sizes.filled(spec, rank) for spec in specs])
            except Exception as error:
                interrupt.pass_on(error)
                if ranked and not sizes.symbols:
                    raise
                continue
            return [sizes.declared(spec, sure=ranked and not branches) for spec in outputs]
        return list(self.choice.outputs)


def _normalised(spec: Any) -> Spec | None:
    if not isinstance(spec, Spec | None):
        raise BrokenContract(f"its inference gives {spec!r:.60}, and should give a TensorSpec(dtype, shape)")
    if not isinstance(spec, TensorSpec):
        return spec
    dtype = None if spec.dtype is None else dtypes.as_dtype(spec.dtype)
    if spec.shape is None:
        return TensorSpec(dtype)
    shape = tuple(int(size) if isinstance(size, np.integer) else size for size in spec.shape)
    if any(isinstance(size, float) or (isinstance(size, int) and size < 0) for size in shape):
        raise BrokenContract(
            f"its inference gives the shape {list(shape)}. A size is a whole number from 0, or None"
        )
    return TensorSpec(dtype, tuple(None if isinstance(size, str) else size for size in shape))


class _OpenSizes:
    """Symbols for the sizes that a model leaves open."""

    def __init__(self) -> None:
        self.symbols: dict[str | int, Symbol] = {}
        self._serials = itertools.count()

    def filled(self, spec: Any, rank: int) -> Spec | None:
        if not isinstance(spec, TensorSpec):
            return spec
        shape = (None,) * rank if spec.shape is None else spec.shape
        return TensorSpec(spec.dtype, tuple(map(self._dim, shape)))

    def _dim(self, size: DeclaredDim) -> Any:
        if isinstance(size, int):
            return size
        fresh = Symbol("d", _STAND_IN, serial=len(self.symbols))
        return self.symbols.setdefault(size or next(self._serials), fresh).dim

    def declared(self, spec: Spec | None, sure: bool) -> Spec | None:
        """A result of the rule as a model would declare it. Unless `sure`, only its dtype holds."""
        if not isinstance(spec, TensorSpec) or spec.shape is None:
            return spec
        return TensorSpec(spec.dtype, tuple(map(self._spelt, spec.shape)) if sure else None)

    def _spelt(self, size: Any) -> DeclaredDim:
        if not isinstance(size, Symbolic):
            return size
        names = {symbol: name for name, symbol in self.symbols.items() if isinstance(name, str)}
        return spelt(size, names) if size.symbols <= names.keys() else None
