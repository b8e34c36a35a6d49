"""Running a bound graph as compiled segments, with NumPy kernels for the nodes that have no lowering."""

from argand.engine.cpu import CpuBackend
from argand.engine.device import DeviceEngine
from argand.engine.engine import CompilerWarning, Engine
