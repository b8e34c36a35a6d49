"""Our own translations: for what PyTorch's lack, above all complex tensors, or say in a roundabout way."""

from argand.pytorch.rules import (  # noqa: F401
    control,
    elementwise,
    factors,
    fourier,
    indexing,
    linalg,
    linear,
    movement,
    products,
    reductions,
    resizing,
    searching,
)
from argand.pytorch.rules.table import decomposed, find

__all__ = ["decomposed", "find"]
