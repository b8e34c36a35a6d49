"""Our own translations: for what PyTorch's lack, above all complex tensors, or say in a roundabout way."""

from argand.pytorch.rules import (
    attention,
    control,
    doubles,
    elementwise,
    factors,
    fourier,
    indexing,
    linalg,
    linear,
    losses,
    movement,
    operands,
    products,
    reductions,
    resizing,
    sampling,
    scattering,
    searching,
    special,
    stable,
    statistics,
    strides,
    windows,
)
from argand.pytorch.rules.table import decomposed, find
