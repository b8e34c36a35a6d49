"""From LLVM's text to machine code, and from machine code to something callable."""

from __future__ import annotations

import contextlib
import functools
import threading

import llvmlite.binding as llvm

from argand.cpu.machine import host_target
from argand.program.target import Target

lock = threading.RLock()
"""Held around all use of LLVM, whose target machines are not for sharing between threads."""


@functools.cache
def _machine(target: Target) -> llvm.TargetMachine:
    return _new_machine(target)


def _new_machine(target: Target) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="small"
    )


def compile_object(text: str, target: Target | None = None) -> bytes:
    """A position-independent object file, for this machine unless a target is given."""
    with lock:
        machine = _machine(target or host_target())
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            module.verify()
            _tidy(module, machine)
            return machine.emit_object(module)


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
    """Loaded machine code, which lives as long as this object."""

    def __init__(self, code: bytes) -> None:
        with lock:
            _load_compiler_support()
            self._context = llvm.create_context()
            empty = llvm.parse_assembly("", self._context)
            # LLVM's own memory manager may put sections further apart than the small code model reaches.
            self._engine = llvm.create_mcjit_compiler(empty, _new_machine(host_target()), use_lmm=True)
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        with lock:
            return self._engine.get_function_address(name) or self._engine.get_global_value_address(name)

    def __del__(self) -> None:
        if engine := getattr(self, "_engine", None):
            engine.close()  # It must go before its context does.


def load(code: bytes) -> Library:
    return Library(code)


def export(name: str, address: int) -> None:
    """Let code that is loaded later call `address` by `name`."""
    llvm.add_symbol(name, address)


@functools.cache
def _load_compiler_support() -> None:
    # A CPU without float16 instructions converts through the compiler's support library.
    with contextlib.suppress(RuntimeError):
        llvm.load_library_permanently("libgcc_s.so.1")
