"""Branches and loops, whose bodies PyTorch captures as graphs of their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from argand.pytorch.nodes import DEFERRED, Form, Subgraph, emit_all, run_deferred
from argand.pytorch.promote import operand
from argand.pytorch.rules.table import rule

Body: TypeAlias = Callable[..., Any]

higher_order = torch.ops.higher_order
rule(DEFERRED)(run_deferred)


def _truth(condition: Any) -> Tensor:
    return operand(condition, torch.bool).reshape(())


@rule(higher_order.cond)
def branch(
    outs: Sequence[Tensor], condition: Any, then: Body, otherwise: Body, operands: Any
) -> list[Tensor]:
    branches = {"then_branch": then, "else_branch": otherwise}
    graphs: dict[str, Any] = {
        key: Subgraph(lambda body=body: body(*operands)) for key, body in branches.items()
    }
    return emit_all("If", _truth(condition), like=outs, **graphs)


@rule(higher_order.while_loop)
def loop(outs: Sequence[Tensor], goes_on: Body, step: Body, starts: Any, fixed: Any) -> list[Tensor]:
    def body(iteration: Tensor, condition: Tensor, *state: Tensor) -> list[Tensor]:
        state = step(*state, *fixed)
        return [_truth(goes_on(*state, *fixed)), *state]

    graph = Subgraph(body, [Form(torch.int64, ()), Form(torch.bool, ()), *starts])
    return emit_all("Loop", None, _truth(goes_on(*starts, *fixed)), *starts, like=outs, body=graph)


@rule(higher_order.scan)
def scan(
    outs: Sequence[Form | Tensor], step: Body, starts: Any, xs: Sequence[Tensor], fixed: Any
) -> list[Tensor]:
    slices = [Form(x.dtype, x.shape[1:]) for x in xs]
    graph = Subgraph(lambda *inputs: step(*inputs, *fixed), [*starts, *slices])
    return emit_all("Scan", *starts, *xs, like=outs, body=graph, num_scan_inputs=len(xs))


@rule(higher_order.map_impl)
def map_(outs: Sequence[Tensor], step: Body, xs: Sequence[Tensor], fixed: Any) -> list[Tensor]:
    return scan(outs, step, [], xs, fixed)


def running(step: Body, starts: Sequence[Tensor], xs: Sequence[Tensor]) -> list[Tensor]:
    """Every state that `step(*state, *x)` passes through, as `x` goes along the first axis of `xs`."""
    stacked = [Form(start.dtype, (xs[0].shape[0], *start.shape)) for start in starts]
    return scan([*starts, *stacked], lambda *inputs: list(step(*inputs)) * 2, starts, xs, ())[len(starts) :]


def repeated(count: Any, step: Body, *starts: Tensor) -> list[Tensor]:
    """The state after `state = step(index, *state)`, for each index below `count`."""
    return stacking(count, step, starts, ())


def stacking(
    count: Any, step: Body, starts: Sequence[Tensor], stacks: Sequence[Form | Tensor]
) -> list[Tensor]:
    """The same, and then stacks of what `step` gives after the state."""

    def body(index: Tensor, condition: Tensor, *state: Tensor) -> list[Tensor]:
        return [condition, *step(index, *state)]

    graph = Subgraph(body, [Form(torch.int64, ()), Form(torch.bool, ()), *starts])
    return emit_all(
        "Loop", operand(count, torch.int64), _truth(True), *starts, like=[*starts, *stacks], body=graph
    )


@rule(higher_order.wrap_with_set_grad_enabled)
def with_gradient_mode(outs: Any, enabled: bool, body: Body, *operands: Any) -> Any:
    return body(*operands)


@rule(higher_order.wrap_with_autocast)
def with_autocast(
    outs: Any, device: str, dtype: Any, enabled: bool, cache: Any, body: Body, *operands: Any
) -> Any:
    return body(*operands)
