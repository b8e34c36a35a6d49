"""Limits on what a model may ask for. Each is far above real use; past one, a model is refused."""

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
