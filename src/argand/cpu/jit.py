"""From LLVM's text to machine code, and from machine code to something callable."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import threading
from collections.abc import Callable, Mapping
from typing import TypeAlias

import llvmlite.binding as llvm

from argand.cpu.machine import host_target
from argand.program.target import Target

Renaming: TypeAlias = Callable[[str], str]
"""Other names for the `argand_` functions of an object, so that several can be linked together."""

lock = threading.RLock()
"""Held around all use of LLVM, whose target machines are not for sharing between threads."""

_serials = itertools.count()


@functools.cache
def _machine(target: Target) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="small"
    )


def compile_object(text: str, target: Target | None = None, rename: Renaming | None = None) -> bytes:
    """A position-independent object file, for this machine unless a target is given."""
    with lock:
        machine = _machine(target or host_target())
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            module.verify()
            _tidy(module, machine)
            if rename:
                _make_private(module, rename)
            return machine.emit_object(module)


def _make_private(module: llvm.ModuleRef, rename: Renaming) -> None:
    for function in module.functions:
        if function.name.startswith("argand_") and function.linkage == llvm.Linkage.external:
            function.name, function.visibility = rename(function.name), llvm.Visibility.hidden


def _tidy(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    # Kernels arrive vectorised and unrolled, so LLVM's full pipeline would only cost time.
    with (
        llvm.create_pipeline_tuning_options(0) as options,
        llvm.create_pass_builder(machine, options) as builder,
        llvm.create_new_module_pass_manager() as passes,
    ):
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, builder)


class Library:
    """Loaded machine code, which lives as long as this object. It may call the process and `imports`."""

    def __init__(self, code: bytes, imports: Mapping[str, int]) -> None:
        self._name = f"library{next(_serials)}"
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in imports.items():
            builder.import_symbol(name, address)
        with lock:
            self._trackers = [builder.link(_linker(), self._name)]

    def address(self, name: str) -> int:
        with lock:
            self._trackers.append(_linker().lookup(self._name, name))
            return self._trackers[-1][name]


def load(code: bytes, imports: Mapping[str, int] | None = None) -> Library:
    return Library(code, imports or {})


@functools.cache
def _linker() -> llvm.LLJIT:
    # A CPU without float16 instructions converts through the compiler's support library.
    with contextlib.suppress(OSError):
        ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)
    _machine(host_target())
    return llvm.create_lljit_compiler(use_jit_link=True)
