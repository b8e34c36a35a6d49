"""How a published class is listed: what builds it, what it is given, and which sizes are open."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.published.packages import importing


@dataclass(frozen=True)
class Open:
    """A size that the file must leave open."""

    name: str
    exported: int
    other: int


@dataclass(frozen=True)
class Input:
    shape: tuple[int | Open, ...]
    make: Callable[[list[int]], Tensor]


@dataclass(frozen=True)
class Published:
    classes: str
    inputs: tuple[Input, ...]
    build: Callable[[], nn.Module]

    def module(self) -> nn.Module:
        with importing():
            torch.manual_seed(0)
            return self.build().eval()

    def arguments(self, other: bool = False) -> tuple[Tensor, ...]:
        """The example, or inputs of the other size."""
        torch.manual_seed(1 + other)

        def settled(size: int | Open) -> int:
            return size if isinstance(size, int) else size.other if other else size.exported

        return tuple(each.make(list(map(settled, each.shape))) for each in self.inputs)

    @property
    def dynamic_shapes(self) -> tuple[dict[int, str], ...]:
        return tuple(
            {axis: size.name for axis, size in enumerate(each.shape) if isinstance(size, Open)}
            for each in self.inputs
        )


PUBLISHED: dict[str, Published] = {}


def published(classes: str, *inputs: Input) -> Callable[[Callable[[], nn.Module]], None]:
    """List the module that a function builds, under the function's name."""

    def register(build: Callable[[], nn.Module]) -> None:
        PUBLISHED[build.__name__] = Published(classes, inputs, build)

    return register


def normal(*shape: int | Open, scale: float = 1) -> Input:
    return Input(shape, lambda sizes: scale * torch.randn(sizes))


def complex_normal(*shape: int | Open) -> Input:
    return Input(shape, partial(torch.randn, dtype=torch.complex64))


def uniform(*shape: int | Open, low: float = 0, high: float = 1) -> Input:
    return Input(shape, lambda sizes: torch.empty(sizes).uniform_(low, high))


def samples(exported: int = 8000, other: int = 12_345) -> Open:
    return Open("samples", exported, other)


class Joined(nn.Module):
    """Parts, and a function that calls them as their package's documentation does."""

    def __init__(self, call: Callable[..., Any], *parts: nn.Module) -> None:
        super().__init__()
        self.call, self.parts = call, nn.ModuleList(parts)

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(*inputs)
