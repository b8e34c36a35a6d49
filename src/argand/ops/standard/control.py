"""Operators that pass values on or run subgraphs."""

from typing import Any

import numpy as np

from argand import program as p
from argand.ops.annotations import Subgraph, Tensor
from argand.ops.domains import standard
from argand.program import Value


@standard.op
def Identity(x: Any | None) -> Any | None:
    return x


@Identity.lower
def _identity(x: Value) -> Value:
    return x


@standard.op
def If(condition: Tensor[np.bool_], *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Any, ...]:
    return tuple((then_branch if condition.item() else else_branch)())


@If.lower
def _if(condition: Value, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Value, ...]:
    return p.branch(condition, then_branch, else_branch)
