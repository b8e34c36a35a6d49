"""From LLVM's text to machine code, and from machine code to something callable."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import llvmlite.binding as llvm

from argand.llvm.language.module import FOR_THE_TARGET
from argand.llvm.targets import host_target, system_of
from argand.program.target import Target
from argand.types.locks import compiling

Renaming: TypeAlias = Callable[[str], str]
"""Other names for the `argand_` functions of an object, so that several can be linked together."""

_LIBRARIES_PER_LINKER = 32
"""A linker keeps about 10 KB of each library that it has unloaded, so it serves a few and is then let go."""

_serials = itertools.count()
_dropped: list[tuple[llvm.LLJIT, list[llvm.ResourceTracker]]] = []
"""Libraries wait here for the next load, since the collector may run on any thread and must take no lock."""


@functools.cache
def _machine(target: Target) -> llvm.TargetMachine:
    return new_machine(target)


def new_machine(target: Target) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    relocation = "static" if system_of(target) == "wasm" else "pic"
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc=relocation, codemodel="small"
    )


def compile_object(text: str, target: Target | None = None, rename: Renaming | None = None) -> bytes:
    """A position-independent object file, for this machine unless a target is given."""
    target = target or host_target()
    with compiling, parsed(text, target) as module:
        if rename:
            _make_private(module, rename)
        return _machine(target).emit_object(module)


@contextlib.contextmanager
def parsed(text: str, target: Target) -> Iterator[llvm.ModuleRef]:
    """A module in a context of its own, ready for its instructions to be chosen."""
    machine = _machine(target)
    text += f"\nattributes {FOR_THE_TARGET} = {{ {_attributes(target)} }}"
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        _tidy(module, machine)
        yield module


def _attributes(target: Target) -> str:
    # Intel's tunings would otherwise split 512-bit vectors in two. Windows has its own probe of the stack.
    usual = 'nounwind "min-legal-vector-width"="512"'
    return usual if system_of(target) == "windows" else f'{usual} "probe-stack"="inline-asm"'


def _make_private(module: llvm.ModuleRef, rename: Renaming) -> None:
    for function in module.functions:
        if function.name.startswith("argand_") and function.linkage == llvm.Linkage.external:
            function.name, function.visibility = rename(function.name), llvm.Visibility.hidden


def _tidy(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    with (
        llvm.create_pipeline_tuning_options(0) as options,
        llvm.create_pass_builder(machine, options) as builder,
    ):
        _passes().run(module, builder)


@functools.cache  # llvmlite never frees one.
def _passes() -> llvm.ModulePassManager:
    # Kernels arrive vectorised and unrolled, so LLVM's full pipeline would only cost time.
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes


class Library:
    """Loaded machine code, which lives as long as this object. It may call the process and `imports`."""

    def __init__(self, code: bytes, imports: Mapping[str, int]) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in imports.items():
            builder.import_symbol(name, address)
        with compiling:
            _unload_dropped()
            serial = next(_serials)
            self._name, self._linker = f"library{serial}", _linker(serial // _LIBRARIES_PER_LINKER)
            self._trackers = [builder.link(self._linker, self._name)]
        weakref.finalize(self, _dropped.append, (self._linker, self._trackers)).atexit = False

    def address(self, name: str) -> int:
        with compiling:
            self._trackers.append(self._linker.lookup(self._name, name))
            return self._trackers[-1][name]


def load(code: bytes, imports: Mapping[str, int] | None = None) -> Library:
    return Library(code, imports or {})


def _unload_dropped() -> None:
    while _dropped:
        _owner, trackers = _dropped.pop()  # The linker must outlive them.
        for tracker in reversed(trackers):
            tracker.close()


@functools.lru_cache(1)
def _linker(generation: int) -> llvm.LLJIT:
    # A CPU without float16 instructions converts through the compiler's support library.
    with contextlib.suppress(OSError):
        ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)
    _machine(host_target())
    return llvm.create_lljit_compiler(use_jit_link=True)
