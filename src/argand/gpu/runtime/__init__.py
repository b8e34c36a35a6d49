"""Running generated kernels: on a card, or on emulated threads."""
