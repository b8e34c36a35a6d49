"""Telling a memo from state. Both are tensors that a module changes when it is called.

A memo's new contents do not depend on the values of the input. A second call leaves them as they are, and
gives the result of the first. The file then works them out anew in each run.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor

from argand.model.signature import join
from argand.pytorch.keeping import kept
from argand.pytorch.structure import Arguments, flatten, fresh_copy


def parts(module: Any) -> dict[str, torch.nn.Module]:
    return dict(module.named_modules(remove_duplicate=False)) if isinstance(module, torch.nn.Module) else {}


def tensor_attributes(module: Any) -> dict[str, Tensor]:
    """Buffers and plain attributes, by path."""
    return {
        join(prefix, name): value
        for prefix, part in parts(module).items()
        for name, value in {**vars(part), **part._buffers}.items()
        if isinstance(value, Tensor)
    }


def assign(module: Any, tensors: Mapping[str, Tensor]) -> None:
    for path, tensor in tensors.items():
        owner, _, name = path.rpartition(".")
        setattr(module.get_submodule(owner), name, tensor)


def memos_among(
    candidates: Collection[str], changed: Collection[str], module: Any, arguments: Arguments
) -> set[str]:
    """Which of the candidates are memos. `changed` holds them, and whatever else a call changes."""

    def held() -> dict[str, Tensor]:
        return {path: x.clone() for path, x in tensor_attributes(module).items() if path in changed}

    def call() -> dict[str, Any]:
        args, kwargs = arguments.rebuild(list(map(fresh_copy, arguments.tensors.values())))
        found: dict[str, Any] = {}
        with torch.random.fork_rng(devices=[]):
            flatten(module(*args, **kwargs), "", found)
        return {path: fresh_copy(x) for path, x in found.items() if isinstance(x, Tensor)}

    if not candidates:
        return set()
    with torch.no_grad(), kept(module):
        start, first, once, _, twice = held(), call(), held(), call(), held()
        steady = {path for path in candidates if _same(once.get(path), twice.get(path))}
        assign(module, {path: x for path, x in start.items() if path not in steady})
        again = call()
    return steady if all(_same(x, again.get(path)) for path, x in first.items()) else set()


def _same(first: Tensor | None, second: Tensor | None) -> bool:
    if first is None or second is None or (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    return torch.allclose(first, second, rtol=1e-5, atol=0, equal_nan=True)
