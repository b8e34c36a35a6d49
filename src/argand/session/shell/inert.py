"""Functions of ORT's module that clients call as they start, and that have nothing to do here."""

from typing import Any


def disable_telemetry_events() -> None:
    """Argand sends none."""


def enable_telemetry_events() -> None:
    """Argand has none to send."""


def preload_dlls(*args: Any, **kwargs: Any) -> None:
    """PyTorch finds the GPU's libraries."""


def set_default_logger_verbosity(level: int) -> None:
    """Argand's log has no finer levels than those of `set_default_logger_severity`."""


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """A session's own `intra_op_num_threads` says how many threads it uses."""


def set_seed(seed: int) -> None:
    """It serves ORT's training kernels. A random node is seeded by its own `seed` attribute."""
