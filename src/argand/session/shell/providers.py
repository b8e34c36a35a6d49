"""Execution providers: ORT's names for the back ends, and its way of choosing between them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from argand.engine import CpuBackend
from argand.program.backend import Backend
from argand.session.shell import devices
from argand.session.shell.options import SessionOptions
from argand.types.errors import Fail, InvalidArgument

Request: TypeAlias = str | tuple[str, Mapping[str, Any]]

CPU = "CPUExecutionProvider"


class Provider(NamedTuple):
    available: Callable[[], bool]
    backend: Callable[[Mapping[str, Any], SessionOptions], Backend]
    """Given the provider's options. If it raises `Fail`, the next provider is tried."""
    takes_tensors: bool = False
    """Whether the engine takes PyTorch's tensors where they lie, and may give such tensors."""


def _cpu(_: Mapping[str, Any], options: SessionOptions) -> Backend:
    threads = max(options.intra_op_num_threads, 0)
    bfloat16 = options._config.get("argand.bfloat16_products") == "1"
    backend = CpuBackend(threads, None, options.enable_profiling, options.use_deterministic_compute, bfloat16)
    backend.flushes_denormals = options._config.get("session.set_denormal_as_zero") == "1"
    return backend


PROVIDERS: dict[str, Provider] = {
    "CUDAExecutionProvider": Provider(devices.has_cuda, devices.cuda_backend, takes_tensors=True),
    CPU: Provider(lambda: True, _cpu),
    "TorchExecutionProvider": Provider(devices.has_torch, devices.torch_backend, takes_tensors=True),
}
"""The fastest first."""


def get_all_providers() -> list[str]:
    return list(PROVIDERS)


def get_available_providers() -> list[str]:
    return [name for name, provider in PROVIDERS.items() if provider.available()]


def get_build_info() -> str:
    from importlib.metadata import version

    argand, llvmlite = map(version, ("argand", "llvmlite"))
    return f"Argand {argand}, on llvmlite {llvmlite}"


def get_device() -> str:
    return "GPU" if "CUDAExecutionProvider" in get_available_providers() else "CPU"


class Choice(NamedTuple):
    """The providers of a session. The first one runs the model."""

    options: dict[str, dict[str, Any]]
    backend: Backend
    takes_tensors: bool


def choose(requests: Mapping[str, dict[str, Any]], options: SessionOptions, fall_back: bool) -> Choice:
    """The first provider that works. As in ORT, the CPU is always the last resort."""
    remaining = {**requests, CPU: requests.get(CPU, {})}
    while True:
        name = next(iter(remaining))
        try:
            provider = _available(name)
            backend = provider.backend(remaining[name], options)
        except Fail as error:
            if name == CPU or not fall_back:
                raise
            del remaining[name]
            warnings.warn(f"{error}. Falling back on {next(iter(remaining))}", stacklevel=4)
        else:
            return Choice({each: remaining[each] for each in (name, CPU)}, backend, provider.takes_tensors)


def _available(name: str) -> Provider:
    if name not in PROVIDERS or not PROVIDERS[name].available():
        raise Fail(f"provider {name!r} is not available. These are: {', '.join(get_available_providers())}")
    return PROVIDERS[name]


def requested(
    providers: Sequence[Request] | None, provider_options: Sequence[Mapping[str, Any]] | None
) -> dict[str, dict[str, Any]]:
    """Each provider's options, from either form in which ORT takes them."""
    entries: list[Any] = [providers] if isinstance(providers, str) else list(providers or ())
    if not all(isinstance(given, Mapping | None) for given in provider_options or ()):
        raise InvalidArgument(
            f"provider_options is a list with a dict for each provider, not {provider_options!r}. "
            "Custom operators go in the keyword `ops`"
        )
    if provider_options and entries:
        if len(provider_options) != len(entries):
            raise InvalidArgument(
                f"{len(entries)} providers are given {len(provider_options)} sets of options"
            )
        entries = list(zip(entries, provider_options))
    requests: dict[str, dict[str, Any]] = {}
    for entry in entries:
        match entry:
            case str(name) | (str(name), None):
                requests.setdefault(name, {})
            case (str(name), Mapping() as given):
                requests.setdefault(name, dict(given))
            case _:
                raise InvalidArgument(f"a provider is a name, or a name and a dict of options; not {entry!r}")
    return requests
