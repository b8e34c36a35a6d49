"""A derivative that a module takes as it runs, with `torch.func.grad`, `vjp` or `jvp`, as plain operators.

PyTorch's capture lies above its autograd, and cannot follow what that saves. So a derivative is first taken
out of the capture's sight, while a tape notes the operators below autograd. The tape is then played back.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any
from unittest import mock

from torch import Tensor

from argand.pytorch import places
from argand.pytorch.internals import (
    TorchDispatchMode,
    disable_function_tracing,
    disable_proxy_modes_tracing,
    eager_transforms,
    get_interpreter_stack,
    tree_leaves,
    tree_map_only,
)
from argand.pytorch.nodes import DEFERRED
from argand.types.errors import Unsupported

_TAPING = ContextVar("taping", default=False)


class _Tape(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, ...]] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op is DEFERRED:
            raise cannot_follow()
        result = op(*args, **(kwargs or {}))
        if op.namespace != "prim":
            self.calls.append((op, args, kwargs or {}, result))
        return result

    def played(self, result: Any) -> Any:
        made: dict[int, Tensor] = {}

        def anew(tree: Any) -> Any:
            return tree_map_only(Tensor, lambda x: made.get(id(x), x), tree)

        for op, args, kwargs, old in self.calls:
            made.update(zip(map(id, tree_leaves(old)), tree_leaves(op(*anew(args), **anew(kwargs)))))
        return anew(result)


def _taped(compute: Callable[[], Any]) -> Any:
    if _TAPING.get():
        return compute()
    if get_interpreter_stack():  # Under `vmap`, whose wrappers the tape cannot put back.
        raise cannot_follow()
    token = _TAPING.set(True)
    try:
        with disable_function_tracing(), disable_proxy_modes_tracing(), _Tape() as tape:
            result = compute()
    finally:
        _TAPING.reset(token)
    return tape.played(result)


def taping_derivatives() -> AbstractContextManager[Any]:
    plain_vjp = eager_transforms._vjp_with_argnums

    def vjp(function: Any, *primals: Any, argnums: Any = None, has_aux: bool = False) -> Any:
        if argnums is not None:  # A Jacobian, which maps the function that it is given over a basis.
            raise cannot_follow()

        def pull_back(*args: Any, **kwargs: Any) -> Any:
            """It repeats the forward pass, whose nodes the file holds only once."""
            return _taped(lambda: plain_vjp(function, *primals, has_aux=has_aux)[1](*args, **kwargs))

        result = function(*primals)
        return (result[0], pull_back, result[1]) if has_aux else (result, pull_back)

    def whole(plain: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: _taped(lambda: plain(*args, **kwargs))

    return mock.patch.multiple(
        eager_transforms,
        _vjp_with_argnums=vjp,
        _jvp_with_argnums=whole(eager_transforms._jvp_with_argnums),
        grad_and_value_impl=whole(eager_transforms.grad_and_value_impl),
    )


def cannot_follow(place: places.Place | None = None) -> Unsupported:
    return Unsupported(
        f"the module takes a derivative as it runs, and export cannot follow this one."
        f"{places.quoted(place or places.current())}\n"
        "Write it in forward operations, or take it with torch.func.grad, vjp or jvp of plain layers"
    )
