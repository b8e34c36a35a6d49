"""Foreseeing the shapes that a C++ kernel will give, so that the code after it can be planned.

Only the kernel knows them. What its inference or the model promises is believed until a call refutes it, and
the rest is guessed to follow the inputs. A wrong forecast costs one more plan.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from argand.program.builder import Decline
from argand.program.external import Forecast
from argand.types import dims
from argand.types.dims import Shape

Sizes: TypeAlias = tuple[int, ...]

Rule: TypeAlias = int | tuple[int, int]
"""What a size is: a number, or that of an input along an axis."""

_REMEMBERED = 64


class Sample(NamedTuple):
    """The shapes of one call. An output that was not made has none."""

    inputs: tuple[Sizes, ...]
    outputs: tuple[Sizes | None, ...]


class Samples(dict[Sample, None]):
    """The latest of them."""

    def add(self, sample: Sample) -> None:
        self[sample] = None
        for old in list(self)[:-_REMEMBERED]:
            self.pop(old, None)

    def of_ranks(self, inputs: Sequence[Shape], output: int) -> list[Sample]:
        ranks = list(map(len, inputs))
        return [
            each for each in list(self) if list(map(len, each.inputs)) == ranks and output < len(each.outputs)
        ]


def forecast(
    inputs: Sequence[Shape],
    output: int,
    promises: Sequence[Sequence[Rule | None]],
    own: Samples,
    kindred: Samples,
    gambles: bool,
) -> list[Forecast]:
    """For each axis of an output. The `kindred` calls are those of any node with the same kernel.

    A library cannot plan again, so only a session `gambles` on what nothing promises.
    """
    earlier = own.of_ranks(inputs, output)
    evidence = [sample for sample in earlier if _fits(sample, inputs)]
    if len({_rank(sample, output) for sample in evidence}) > 1 or any(_rank(x, output) < 0 for x in evidence):
        raise Decline("it leaves an output unmade, or gives it different ranks")
    likes = evidence or earlier or kindred.of_ranks(inputs, output)
    likes = [sample for sample in likes if _rank(sample, output) >= 0]
    if promises and not earlier:
        rank = len(promises[0])
    else:
        rank = _rank(likes[-1], output) if likes else len(inputs[0]) if inputs else 1
    likes = [sample for sample in likes if _rank(sample, output) == rank]
    actual = tuple(tuple(map(dims.actual, shape)) for shape in inputs)
    nearest = [sample for sample in likes if sample.inputs == actual] or likes

    def along(axis: int) -> Forecast:
        def holds(rule: Rule | None, samples: Sequence[Sample]) -> bool:
            return rule is not None and all(_size(rule, x.inputs) == _seen(x, output)[axis] for x in samples)

        for promise in promises:
            if len(promise) == rank and holds(rule := promise[axis], evidence):
                return Forecast(_size(rule, inputs), True)
        every = [(place, other) for place, shape in enumerate(inputs) for other in range(len(shape))]
        guesses = [rule for rule in every if rule[1] == axis] + (every if likes else [])
        if rule := next((rule for rule in guesses if holds(rule, likes)), None):
            return Forecast(_size(rule, inputs), gambles)
        return Forecast(_seen(nearest[-1], output)[axis] if nearest else None, False)

    return list(map(along, range(rank)))


def _fits(sample: Sample, inputs: Sequence[Shape]) -> bool:
    """Whether the plan being made could meet its inputs."""
    pairs = (pair for seen, shape in zip(sample.inputs, inputs) for pair in zip(seen, shape))
    return all(size == seen for seen, size in pairs if isinstance(size, int))


def _rank(sample: Sample, output: int) -> int:
    return -1 if sample.outputs[output] is None else len(_seen(sample, output))


def _seen(sample: Sample, output: int) -> Sizes:
    return sample.outputs[output] or ()


def _size(rule: Rule | None, inputs: Sequence[Shape]) -> dims.Dim | None:
    return inputs[rule[0]][rule[1]] if isinstance(rule, tuple) else rule
