"""Limits on what a model may ask for. Each is far above real use; past one, a model is refused."""

import math
from collections.abc import Sequence

NODES = 1_000_000
"""Nodes in a model, after its functions are inlined."""

NESTING = 64
"""Depth of subgraphs and function calls inside each other."""

RANK = 32
"""Axes of a tensor."""

TENSOR_BYTES = 1 << 40
"""Size of one tensor."""

FOLDED_BYTES = 1 << 26
"""How much folding may make a constant grow. A larger one is computed when the model runs."""

FOLDED_TOTAL = 1 << 30
"""How much folding may add to all the constants of a graph together."""


def check_tensor(shape: Sequence[int], itemsize: int) -> None:
    """Raises `ValueError` past the limit on rank, and `MemoryError` past the limit on size."""
    if len(shape) > RANK:
        raise ValueError(f"rank {len(shape)} is past the limit of {RANK}")
    if math.prod(shape) * itemsize > TENSOR_BYTES:
        raise MemoryError(f"a tensor of shape {list(shape)} is past the limit of {TENSOR_BYTES} bytes")
