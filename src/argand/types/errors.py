"""Argand's exceptions. They bear ONNX Runtime's names, and also derive from the fitting built-in."""

from collections.abc import Sequence


class ArgandError(Exception):
    """The base of every error that Argand raises on purpose."""


class Fail(ArgandError, RuntimeError):
    """Something could not be done, though the model and the arguments are sound."""


class InvalidArgument(ArgandError, ValueError):
    """A feed, an option or an argument is wrong, or a node cannot take the values that reached it."""


class InvalidGraph(ArgandError, ValueError):
    """The file is ONNX, but its graph is malformed or past a limit."""


class InvalidProtobuf(ArgandError, ValueError):
    """The file is not an ONNX model."""


class NoSuchFile(ArgandError, FileNotFoundError):
    """A model, its external data or a library is missing."""


class Unsupported(ArgandError, NotImplementedError):
    """The model needs an operator, a version or a type that has no kernel. ORT calls it `NotImplemented`."""


class RuntimeException(ArgandError, RuntimeError):
    """An operator broke its own contract while running."""


def itemised(faults: Sequence[str], most: int = 20) -> str:
    """The lines that follow a colon in a message: one for each of the first faults, and a count of others."""
    others = [f"and {len(faults) - most} more"] if len(faults) > most else []
    return "".join(f"\n    {line}" for line in (*faults[:most], *others))
