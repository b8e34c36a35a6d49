"""Watching a trial turn's operators, to learn what it writes to and what shares memory."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.internals import TorchDispatchMode, tree_leaves


def memory(x: Tensor) -> int:
    """The same for all the views of a tensor."""
    return int(x.untyped_storage()._cdata)


class Watch(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.results: list[Tensor] = []
        self.made: set[int] = set()
        self.written: dict[int, Tensor] = {}
        """The older tensors that are written to, themselves or through a view, by their `id`."""
        self.read_after: dict[int, set[int]] = defaultdict(set)
        """For each memory, those that had been written to when it was last read."""
        self.joins: dict[int, tuple[Tensor, int]] = {}
        """For the `id` of each concatenation, its first piece and its axis."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if op.namespace == "prim" or not (results := _tensors(result)):
            return result
        read = set(map(memory, _tensors((args, kwargs))))
        for each in read:
            self.read_after[each].update(map(memory, self.written.values()))
        self.results += results
        self.made.update(set(map(memory, results)) - read)
        given = {**dict(zip((formal.name for formal in op._schema.arguments), args)), **(kwargs or {})}
        for formal in op._schema.arguments:
            for x in (
                _tensors(given.get(formal.name)) if formal.alias_info and formal.alias_info.is_write else ()
            ):
                if memory(x) not in self.made:
                    whole = x if x._base is None else x._base
                    self.written[id(whole)] = whole
        if op is torch.ops.aten.cat.default:
            self.joins[id(result)] = args[0][0], given.get("dim", 0) % result.ndim
        return result


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]
