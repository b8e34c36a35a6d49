"""`argand.install()`: making `import onnxruntime` give Argand."""

from __future__ import annotations

import importlib.machinery
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from argand.types import errors

ORT_VERSION = "1.32.0"
"""The release of ONNX Runtime whose API Argand follows. Packages compare `__version__` with it."""

_NAME = "onnxruntime"
_NATIVE_MODULES = ("onnxruntime_pybind11_state", "_pybind_state", "onnxruntime_inference_collection")
_NEVER_RAISED = ("EngineError", "EPFail", "ModelLoaded", "NoModel", "NotFound")
_BACKEND = ("is_compatible", "prepare", "run", "run_model", "run_node", "supports_device")


def install() -> None:
    """Make `import onnxruntime` give Argand in this process. Call it before importing packages that use ORT.

    If ORT is installed, its tools in Python, such as `onnxruntime.quantization`, remain, and run on Argand.
    """
    import argand

    if getattr(sys.modules.get(_NAME), "InferenceSession", None) is argand.InferenceSession:
        return
    if sys.modules.get(_NAME):
        warnings.warn(
            "onnxruntime was imported before argand.install(). Code that imported it keeps ONNX Runtime",
            stacklevel=2,
        )
    for name in [name for name in sys.modules if name.partition(".")[0] == _NAME]:
        del sys.modules[name]

    # Like Argand's own, its names are imported on first use.
    api = {name: partial(getattr, argand, name) for name in argand.__all__}
    api |= {"SessionIOBinding": api["IOBinding"], "Session": api["InferenceSession"]}
    version = {"__version__": ORT_VERSION, "get_version_string": lambda: ORT_VERSION}
    real = importlib.machinery.PathFinder.find_spec(_NAME)
    folders = (real and real.submodule_search_locations) or []
    _module(_NAME, version | {"__file__": argand.__file__}, api, folders)
    _module(f"{_NAME}.capi", {}, {}, [])
    native = version | {name: type(name, (errors.Fail,), {}) for name in _NEVER_RAISED}
    for name in _NATIVE_MODULES:
        _module(f"{_NAME}.capi.{name}", native | {"NotImplemented": errors.Unsupported}, api)
    interface = {name: partial(_of_backend, name) for name in _BACKEND}
    _module(f"{_NAME}.backend", {}, interface, [])
    _module(
        f"{_NAME}.backend.backend",
        {},
        interface | {"OnnxRuntimeBackend": partial(_of_backend, "ArgandBackend")},
    )
    if not real:
        sys.meta_path.append(_Listing())


def _of_backend(name: str) -> Any:
    from argand import backend

    return getattr(backend, name)


def _module(
    name: str,
    contents: Mapping[str, Any],
    deferred: Mapping[str, Callable[[], Any]],
    folders: Sequence[str] | None = None,
) -> None:
    """Register a module. With `folders` it is a package, whose other modules are looked for there."""

    def fetch(wanted: str) -> Any:
        if wanted not in deferred:
            raise AttributeError(f"onnxruntime is Argand here, which has no {wanted!r}")
        return deferred[wanted]()

    module = sys.modules[name] = ModuleType(name)
    module.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=folders is not None)
    if folders is not None:
        module.__path__ = module.__spec__.submodule_search_locations = list(folders)
    public = [each for each in (*contents, *deferred) if not each.startswith("_")]
    vars(module).update(
        contents, __getattr__=fetch, __all__=public, __dir__=lambda: [*vars(module), *deferred]
    )
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


class _Listing:
    """Some packages ask `importlib.metadata` for ORT's version before they will import it."""

    def find_spec(self, *_: Any, **__: Any) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        from importlib.metadata import Distribution  # It is slow to import, and the caller has done that.

        class Listed(Distribution):
            def read_text(self, filename: str) -> str | None:
                text = f"Metadata-Version: 2.1\nName: {_NAME}\nVersion: {ORT_VERSION}\n"
                return text if filename == "METADATA" else None

            def locate_file(self, path: Any) -> Any:
                return path

        if getattr(context, "name", None) == _NAME:
            yield Listed()
