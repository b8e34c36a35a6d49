"""What planning needs to know about a CPU."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from argand.types import dtypes
from argand.types.dtypes import DType


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    """In LLVM's spelling, as are `triple` and `cpu`."""
    vector_bytes: int
    registers: int
    """The number of vector registers."""
    cache_bytes: int = 1 << 19
    """The largest cache that a core has to itself."""
    rounds_products: bool = False
    """Whether the user lets float32 products round their operands to bfloat16."""

    def lanes(self, dtype: DType) -> int:
        """How many elements a vector holds. Narrow ones are computed 32 bits wide."""
        return self.vector_bytes // max(dtypes.widened(dtype).itemsize, 4)

    @property
    def narrowest_product(self) -> int:
        """The bytes of the narrowest integers of which one instruction sums the products in each lane."""
        if self.has("dotprod") or self.has("avx512vnni") or (self.has("avxvnni") and self.vector_bytes <= 32):
            return 1
        on_x86 = {16: "sse2", 32: "avx2", 64: "avx512bw"}[self.vector_bytes]
        return 2 if self.has(on_x86) or self.has("simd128") else 4

    @property
    def left_byte(self) -> DType:
        """The kind of byte that such an instruction multiplies with int8."""
        return np.dtype(np.int8 if self.has("dotprod") else np.uint8)

    def multiplies_bytes(self, reach: int) -> bool:
        """Whether it can do so exactly, if no two neighbouring products add up to more than `reach`."""
        return self.narrowest_product == 1 or (
            self.narrowest_product == 2 and self.has("ssse3") and reach < 1 << 15
        )

    @property
    def multiplies_bfloat16(self) -> bool:
        return self.rounds_products and self.has("avx512bf16")

    @property
    def looks_up(self) -> bool:
        """Whether one instruction looks each lane of a vector up in a table of 32 floats."""
        return self.has("avx512f") and self.vector_bytes == 64

    @property
    def widens_halves(self) -> bool:
        """Whether one instruction makes float32 of float16."""
        return self.has("f16c") or self.has("neon")

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")
