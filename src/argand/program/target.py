"""What planning needs to know about a CPU."""

from __future__ import annotations

from dataclasses import dataclass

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

    def lanes(self, dtype: DType) -> int:
        """How many elements a vector holds. Narrow ones are computed 32 bits wide."""
        return self.vector_bytes // max(dtypes.widened(dtype).itemsize, 4)

    @property
    def narrowest_product(self) -> int:
        """The bytes of the narrowest integers of which one instruction sums the products in each lane."""
        if self.has("avx512vnni") or (self.has("avxvnni") and self.vector_bytes <= 32):
            return 1
        return 2 if self.has({16: "sse2", 32: "avx2", 64: "avx512bw"}[self.vector_bytes]) else 4

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")
