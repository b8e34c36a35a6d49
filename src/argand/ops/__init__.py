"""The operator decorator, and every built-in operator by family."""

from argand.ops.annotations import NodeInfo, Subgraph, Tensor
from argand.ops.framework.operator import Domain, Operator

__all__ = ["Domain", "NodeInfo", "Operator", "Subgraph", "Tensor"]
