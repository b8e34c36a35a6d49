"""From LLVM's text to PTX, which the CUDA driver compiles for the card at hand."""

from __future__ import annotations

import functools

import llvmlite.binding as llvm

from argand.gpu.kernels import Source
from argand.types.locks import compiling

OLDEST = (7, 5)
"""The compute capability that the PTX is for. Every later card takes it too."""

_PRELUDE = """
@shared = external addrspace(3) global [0 x i8], align 16

define internal i32 @gpu_thread() alwaysinline {
  %number = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  ret i32 %number
}
define internal i32 @gpu_block() alwaysinline {
  %number = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  ret i32 %number
}
define internal ptr @gpu_shared() alwaysinline {
  ret ptr addrspacecast (ptr addrspace(3) @shared to ptr)
}
define internal void @gpu_barrier() alwaysinline convergent {
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  ret void
}
"""


def ptx_of(source: Source) -> str:
    text = source.module.beside(_PRELUDE).replace("define void @kernel", "define ptx_kernel void @kernel")
    with compiling, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        machine = _machine()
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        with llvm.create_pipeline_tuning_options(2) as options:
            options.loop_unrolling = False  # The driver does that, and knows the card's registers.
            with llvm.create_pass_builder(machine, options) as builder:
                builder.getModulePassManager().run(module, builder)
        return machine.emit_assembly(module)


@functools.cache
def _machine() -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple("nvptx64-nvidia-cuda")
    return target.create_target_machine("sm_{}{}".format(*OLDEST), "+ptx80", opt=2)
