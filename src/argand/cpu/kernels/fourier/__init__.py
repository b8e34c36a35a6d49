"""Fourier transforms of any length. `cpu.transforms` describes the kernels and their tables."""

from argand.cpu.kernels.fourier.ends import transform
from argand.cpu.kernels.fourier.tables import tabulation
