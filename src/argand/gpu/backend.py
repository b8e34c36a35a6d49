"""The back end: what becomes of a program before it runs on a device."""

from __future__ import annotations

from functools import partial

from argand.gpu.blocks import ProgramRoutine
from argand.gpu.device import Device
from argand.gpu.executable import DeviceProgram
from argand.gpu.fusion import fuse
from argand.gpu.recurrent import with_whole_layers
from argand.program.backend import Backend
from argand.program.graph import Program, Step
from argand.program.layers import Normalize, Softmax
from argand.program.passes import LOWERED, Pass, run_passes
from argand.program.passes.convolutions import mark_forgiving
from argand.program.passes.normalization import recognise
from argand.program.products import ConvTranspose, IntegerMatMul
from argand.program.rebuild import decompose
from argand.program.reductions import ArgReduce
from argand.types import dtypes


class TorchBackend(Backend):
    """`device` is as PyTorch names it. `tf32` lets float32 products round; `graphs` allows CUDA graphs.

    With `direct`, every convolution is the plain sum.
    """

    def __init__(
        self,
        device: str = "cuda",
        tf32: bool = False,
        graphs: bool = True,
        timed: bool = False,
        direct: bool = False,
    ) -> None:
        self.device = Device(device, tf32, graphs and not timed)
        self._timed, self._direct = timed, direct
        self.rounds_halves = self.device.torch.type != "cpu"

    def compile(self, program: Program) -> DeviceProgram:
        passes = [
            LOWERED,
            Pass("normalization", recognise),
            *[Pass("forgiving", mark_forgiving)] * (not self._direct),
            Pass("recurrent", with_whole_layers),
            Pass("decompose", partial(decompose, keep=_is_taken_whole), optional=False),
            Pass("chains", fuse),
        ]
        return DeviceProgram(
            program, partial(ProgramRoutine, run_passes(program, passes)), self.device, self._timed
        )


def _is_taken_whole(step: Step) -> bool:
    match step.primitive:
        case ConvTranspose(strides=strides):
            return len(strides) <= 3 and dtypes.is_float(step.outputs[0].dtype)
        case Normalize(axes=axes):
            return bool(axes)
    return isinstance(step.primitive, Softmax | IntegerMatMul | ArgReduce)
