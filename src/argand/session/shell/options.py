"""What can be asked of a session, and of one run."""

from __future__ import annotations

import ctypes
import enum
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from argand.model.external import Supplied
from argand.types import tensors
from argand.types.errors import Fail, InvalidArgument

if TYPE_CHECKING:
    from argand.ops import Domain


class GraphOptimizationLevel(enum.IntEnum):
    """`ORT_DISABLE_ALL` runs each node's NumPy kernel. Every other level compiles the model."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    """Set the attributes, as in ORT, or pass them as keywords. A session keeps a copy."""

    intra_op_num_threads: int = 0
    """Threads that compute one run; 0 is one for each available core."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    optimized_model_filepath: str | os.PathLike[str] = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    log_severity_level: int = -1
    """0 and 1 report progress, 2 warns, and 3 and 4 are silent. -1 follows `set_default_logger_severity`."""
    logid: str = ""
    use_deterministic_compute: bool = False
    """Makes every convolution the direct sum."""

    # These have no meaning for compiled code.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_per_session_threads: bool = True
    log_verbosity_level: int = 0

    _config: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _sizes: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _denoted_sizes: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, Any] = field(default_factory=dict, init=False, repr=False)
    _external_files: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)
    _libraries: list[str] = field(default_factory=list, init=False, repr=False)
    _providers: list[tuple[str, Mapping[str, Any]]] = field(default_factory=list, init=False, repr=False)

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, _checked(name, value, _DEFAULTS.get(name)))

    def __copy__(self) -> SessionOptions:
        twin = SessionOptions()
        for each in fields(self):
            value = getattr(self, each.name)
            setattr(twin, each.name, value if each.init else value.copy())
        return twin

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._config[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._config, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fix the size of the inputs' axes that bear this name."""
        self._sizes[name] = _size(name, size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Fix the size of the inputs' axes that have this denotation, such as `DATA_BATCH`."""
        self._denoted_sizes[denotation.upper()] = _size(denotation, size)

    def add_initializer(self, name: str, value: Any) -> None:
        """Use this tensor in place of the file's initializer of that name."""
        self._initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> None:
        if len(names) != len(values):
            raise InvalidArgument(f"there are {len(names)} names for {len(values)} initializers")
        self._initializers.update(zip(names, values))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Give the contents of the files in which the model says that its external data lies."""
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._external_files[name] = bytes(memoryview(buffer).cast("B")[:length])

    def add_provider(self, name: str, options: Mapping[str, Any]) -> None:
        """Ask for a provider, for sessions that are given no `providers`."""
        self._providers.append((name, dict(options)))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def register_custom_ops_library(self, path: str | os.PathLike[str]) -> None:
        """Add the operators of a C++ library that was built for ORT. A faulty one is refused here."""
        _library_domains(path, 0, self._config)
        self._libraries.append(os.path.abspath(path))

    def _domains(self) -> list[Domain]:
        threads = max(self.intra_op_num_threads, 0)
        return [
            domain
            for path in dict.fromkeys(self._libraries)
            for domain in _library_domains(path, threads, self._config)
        ]


_DEFAULTS = {each.name: each.default for each in fields(SessionOptions) if each.init}


def _checked(name: str, value: Any, default: Any) -> Any:
    """An option's value, in the type of its default."""
    if isinstance(default, enum.Enum):
        try:
            return type(default)(getattr(value, "value", value))  # ORT's own enumerations serve too.
        except ValueError:
            raise InvalidArgument(
                f"{name} is one of {', '.join(type(default).__members__)}, not {value!r}"
            ) from None
    if isinstance(default, int) and not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} takes {type(default).__name__} values, not {value!r}")
    if isinstance(default, str):
        return os.fspath(value)
    return value if default is None else type(default)(value)


def _size(name: str, size: int) -> int:
    if not isinstance(size, numbers.Integral) or size < 0:
        raise InvalidArgument(f"the size of dimension {name!r} is a whole number from 0, not {size!r}")
    return int(size)


def _entry(config: Mapping[str, str], key: str) -> str:
    if key not in config:
        raise Fail(f"the options have no configuration entry {key!r}")
    return config[key]


def _library_domains(
    path: str | os.PathLike[str], threads: int, entries: Mapping[str, str]
) -> tuple[Domain, ...]:
    from argand.abi import load_library

    return load_library(path, lambda: threads, entries)


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions:
    only_execute_path_to_fetches: bool = False
    """Compile the model again for just the outputs that are asked for."""

    # A run writes no log.
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _config: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _flag: ctypes.c_int32 = field(default_factory=ctypes.c_int32, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """Set it, from any thread, to make the runs that have these options raise `Fail`."""
        return bool(self._flag)

    @terminate.setter
    def terminate(self, stop: bool) -> None:
        self._flag.value = bool(stop)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._config[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._config, key)


def providers_of(options: SessionOptions) -> list[tuple[str, Mapping[str, Any]]]:
    """Those that `add_provider` was given. ORT's class has no method that tells them."""
    return options._providers


def supplied_by(options: SessionOptions) -> Supplied:
    folder = options._config.get("session.model_external_initializers_file_folder_path")
    weights = {name: tensors.as_array(value).tobytes() for name, value in options._initializers.items()}
    return Supplied(Path(folder).absolute() if folder else None, options._external_files, weights)


def control_of(options: RunOptions | None) -> tuple[ctypes.c_int32 | None, bool]:
    """A run's options as the core takes them: the flag that stops it, and whether to compute only fetches."""
    if isinstance(options, RunOptions):
        return options._flag, options.only_execute_path_to_fetches
    if options is not None:
        raise InvalidArgument(f"run_options is an argand.RunOptions, not {options!r}")
    return None, False
