"""All that export imports from the private and experimental modules of PyTorch and ONNX Script.

Any release may move these, so no other file names such a module.
"""

from importlib.metadata import version

TESTED = {"torch": "2.13", "onnxscript": "0.7"}
"""The newest release of each package that export is tested with."""

try:
    import torch._prims_common as prims_common
    import torch._refs.fft as fft_references
    import torch.fx.experimental._config as shape_config
    from onnxscript._framework_apis.torch_2_11 import get_torchlib_ops
    from torch._C._functorch import get_interpreter_stack
    from torch._decomp import decomposition_table
    from torch._dispatch.python import enable_python_dispatcher
    from torch._export.verifier import Verifier
    from torch._functorch import eager_transforms
    from torch._guards import detect_fake_mode
    from torch._ops import OperatorBase, OpOverload
    from torch._prims_common import dtype_to_type
    from torch._subclasses.fake_tensor import (
        FakeTensor,
        FakeTensorMode,
        in_kernel_invocation_manager,
        is_fake,
        unset_fake_temporarily,
    )
    from torch.export import _trace as tracing
    from torch.fx.experimental import symbolic_shapes
    from torch.fx.experimental.proxy_tensor import (
        _temp_remove_pre_dispatch_torch_function_mode as disable_function_tracing,
    )
    from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing, get_proxy_mode
    from torch.fx.experimental.sym_node import SymNode
    from torch.fx.experimental.symbolic_shapes import (
        SYMPY_INTERP,
        GuardOnDataDependentSymNode,
        ShapeEnv,
        constrain_range,
        free_unbacked_symbols,
        guard_or_false,
        statically_known_true,
    )
    from torch.fx.graph_module import _get_attr as get_attribute
    from torch.onnx._internal.exporter._building import OpRecorder
    from torch.onnx._internal.exporter._tensors import SymbolicTensor
    from torch.onnx._internal.fx.passes.type_promotion import TypePromotionTable
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._python_dispatch import _pop_mode_temporarily as pop_mode_temporarily
    from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
    from torch.utils._sympy.functions import FloorDiv, Mod
    from torch.utils._sympy.printers import PythonPrinter
except ImportError as error:
    installed = " and ".join(f"{name} {version(name)}" for name in TESTED)
    tested = " ".join(f"'{name}=={release}.*'" for name, release in TESTED.items())
    raise ImportError(
        f"argand.export does not work with {installed}, which it has not been tested with: {error}\n"
        f"Upgrade Argand, or install releases that it was tested with: pip install {tested}"
    ) from error

# PyTorch 2.11 has it under the second name.
optimization_hint = getattr(symbolic_shapes, "optimization_hint", None) or vars(symbolic_shapes)["size_hint"]

__all__ = [
    "SYMPY_INTERP",
    "FakeTensor",
    "FakeTensorMode",
    "FloorDiv",
    "GuardOnDataDependentSymNode",
    "Mod",
    "OpOverload",
    "OpRecorder",
    "OperatorBase",
    "PythonPrinter",
    "ShapeEnv",
    "SymNode",
    "SymbolicTensor",
    "TorchDispatchMode",
    "TypePromotionTable",
    "Verifier",
    "constrain_range",
    "decomposition_table",
    "detect_fake_mode",
    "disable_function_tracing",
    "disable_proxy_modes_tracing",
    "dtype_to_type",
    "eager_transforms",
    "enable_python_dispatcher",
    "fft_references",
    "free_unbacked_symbols",
    "get_attribute",
    "get_interpreter_stack",
    "get_proxy_mode",
    "get_torchlib_ops",
    "guard_or_false",
    "in_kernel_invocation_manager",
    "is_fake",
    "optimization_hint",
    "pop_mode_temporarily",
    "prims_common",
    "shape_config",
    "statically_known_true",
    "tracing",
    "tree_leaves",
    "tree_map",
    "tree_map_only",
    "unset_fake_temporarily",
]
