"""The back end: what becomes of a program before it runs on a device."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from argand.gpu import tactics
from argand.gpu.blocks import ProgramRoutine
from argand.gpu.device import Device
from argand.gpu.executable import DeviceProgram
from argand.gpu.fusion import fuse
from argand.gpu.ir import Card
from argand.gpu.recurrent import with_whole_layers
from argand.gpu.runtime.ptx import OLDEST
from argand.gpu.runtime.routine import ScheduleRoutine
from argand.gpu.trial import OnTrial
from argand.program.backend import Backend, Executable
from argand.program.graph import Program, Step
from argand.program.layers import Normalize, Softmax
from argand.program.passes import LOWERED, Pass, run_passes
from argand.program.passes.convolutions import mark_forgiving
from argand.program.passes.normalization import recognise
from argand.program.products import ConvTranspose, IntegerMatMul
from argand.program.rebuild import decompose
from argand.program.reductions import ArgReduce
from argand.types import dtypes
from argand.types.errors import Fail

ON_TRIAL = "cuda"
"""The type of device on which a plan's first run is compared with PyTorch's kernels."""


class TorchBackend(Backend):
    """`device` is as PyTorch names it. `tf32` lets float32 products round; `graphs` allows CUDA graphs.

    With `direct`, every convolution is the plain sum. Kernels are `generated` by default on a card
    that takes them.
    """

    def __init__(
        self,
        device: str = "cuda",
        tf32: bool = False,
        graphs: bool = True,
        timed: bool = False,
        direct: bool = False,
        generated: bool | None = None,
    ) -> None:
        self.device = Device(device, tf32, graphs and not timed)
        self._timed, self.direct = timed, direct
        self.rounds_halves = self.device.torch.type != "cpu"
        card = _card(self.device.torch)
        if generated and not card and self.device.torch.type not in ("cpu", "meta"):
            needed = "an NVIDIA card of compute capability {}.{} or more".format(*OLDEST)
            raise Fail(
                f'generated kernels need {needed}, which {self.device} is not. Ask for kernels="torch"'
            )
        self.card = (card or Card()) if generated else card if generated is None else None

    def compile(self, program: Program) -> Executable:
        if not self.card:
            return self._by_torch(program)
        generate = partial(self._generated, program, self.card)
        if self.device.torch.type != ON_TRIAL:
            return generate()
        return OnTrial(program, generate, self._by_torch(program), self.device.tf32)

    def _generated(self, program: Program, card: Card) -> DeviceProgram:
        routine = partial(ScheduleRoutine, tactics.schedule(program, card, self.direct), self.device.torch)
        return DeviceProgram(program, routine, self.device, self._timed)

    def _by_torch(self, program: Program) -> DeviceProgram:
        passes = [
            LOWERED,
            Pass("normalization", recognise),
            *[Pass("forgiving", mark_forgiving)] * (not self.direct),
            Pass("recurrent", with_whole_layers),
            Pass("decompose", partial(decompose, keep=_is_taken_whole), optional=False),
            Pass("chains", fuse),
        ]
        return DeviceProgram(
            program, partial(ProgramRoutine, run_passes(program, passes)), self.device, self._timed
        )


def _card(device: torch.device) -> Card | None:
    """The device, if it takes PTX. PyTorch calls AMD's cards `cuda` too."""
    if device.type != "cuda" or torch.version.hip:
        return None
    found: Any = torch.cuda.get_device_properties(device)
    is_served = (found.major, found.minor) >= OLDEST
    return Card(found.shared_memory_per_block_optin, found.multi_processor_count) if is_served else None


def _is_taken_whole(step: Step) -> bool:
    match step.primitive:
        case ConvTranspose(strides=strides):
            return len(strides) <= 3 and dtypes.is_float(step.outputs[0].dtype)
        case Normalize(axes=axes):
            return bool(axes)
    return isinstance(step.primitive, Softmax | IntegerMatMul | ArgReduce)
