"""Argand: an ONNX inference runtime in pure Python that compiles models to native code."""

from typing import TYPE_CHECKING, Any

from argand.types.lazy import on_demand

if TYPE_CHECKING:
    from argand import native
    from argand._alias import install
    from argand.deploy.build import build as build
    from argand.deploy.portable import portable as portable
    from argand.deploy.streamable import streamable as streamable
    from argand.model.annotate import annotate
    from argand.ops import Domain, NodeInfo, Subgraph, Tensor
    from argand.ops import Operator as Operator
    from argand.ops.framework.state import State
    from argand.pytorch.export import export as export
    from argand.session.operator_check import check_operator
    from argand.session.session import InferenceSession
    from argand.session.shell.binding import IOBinding
    from argand.session.shell.description import ModelMetadata, NodeArg
    from argand.session.shell.inert import (
        disable_telemetry_events,
        enable_telemetry_events,
        preload_dlls,
        set_default_logger_verbosity,
        set_global_thread_pool_sizes,
        set_seed,
    )
    from argand.session.shell.log import set_default_logger_severity
    from argand.session.shell.memory import (
        OrtAllocatorType,
        OrtArenaCfg,
        OrtDevice,
        OrtDeviceMemoryType,
        OrtMemoryInfo,
        OrtMemType,
        create_and_register_allocator,
        create_and_register_allocator_v2,
    )
    from argand.session.shell.options import (
        ExecutionMode,
        ExecutionOrder,
        GraphOptimizationLevel,
        RunOptions,
        SessionOptions,
    )
    from argand.session.shell.providers import (
        get_all_providers,
        get_available_providers,
        get_build_info,
        get_device,
    )
    from argand.session.shell.values import OrtValue, copy_tensors
    from argand.session.streams.stream import Stream
    from argand.types.errors import (
        ArgandError,
        Fail,
        InvalidArgument,
        InvalidGraph,
        InvalidProtobuf,
        NoSuchFile,
        RuntimeException,
        Unsupported,
    )
    from argand.types.specs import TensorSpec

__all__ = [
    "ArgandError",
    "Domain",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelMetadata",
    "NoSuchFile",
    "NodeArg",
    "NodeInfo",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtDeviceMemoryType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "State",
    "Stream",
    "Subgraph",
    "Tensor",
    "TensorSpec",
    "Unsupported",
    "annotate",
    "check_operator",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "install",
    "native",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]


def __getattr__(name: str) -> Any:
    """Each name is imported on first use. `import *` leaves out those that running a model does not need."""
    if name == "export":
        from argand.pytorch import load_export

        return load_export()
    if name == "__version__":
        from importlib.metadata import version

        return version("argand")
    return on_demand(__name__)(name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
