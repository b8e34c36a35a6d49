"""What imitates ONNX Runtime's API: options, providers, values, bindings and descriptions."""

from typing import TYPE_CHECKING

from argand.types.lazy import on_demand

if TYPE_CHECKING:
    from argand.session.shell import background, loading
    from argand.session.shell.binding import IOBinding
    from argand.session.shell.memory import OrtMemoryInfo, memory_of
    from argand.session.shell.profiling import Profiler
else:
    __getattr__ = on_demand(__name__)
