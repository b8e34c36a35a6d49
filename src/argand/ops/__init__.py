"""The operator decorator, and every built-in operator by family."""

from typing import TYPE_CHECKING

from argand.types.lazy import on_demand

if TYPE_CHECKING:
    from argand.ops.annotations import NodeInfo, Subgraph, Tensor
    from argand.ops.framework.operator import Domain, Operator
else:
    __getattr__ = on_demand(__name__)

__all__ = ["Domain", "NodeInfo", "Operator", "Subgraph", "Tensor"]
