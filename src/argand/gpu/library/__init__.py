"""Each primitive in PyTorch's terms. The same calls serve every device.

A kernel never writes to its inputs, never reads a tensor on the host, and never hands the device an
index that may be out of range. So any run of them can be captured as a CUDA graph.
"""

from argand.gpu.library import elementwise, fourier, indexing, layers, movement, products, reductions
from argand.gpu.library.table import KERNELS
