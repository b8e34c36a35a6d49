"""How a function becomes an operator: its schema, its kernels, and the checks on each call."""
