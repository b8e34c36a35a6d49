"""Running a bound graph as compiled segments, with NumPy kernels for the nodes that have no lowering."""

from typing import TYPE_CHECKING

from argand.types.lazy import on_demand

if TYPE_CHECKING:
    from argand.engine.cpu import CpuBackend
    from argand.engine.device import DeviceEngine
    from argand.engine.engine import CompilerWarning, Engine
else:
    __getattr__ = on_demand(__name__)
