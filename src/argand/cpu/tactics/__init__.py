"""How a CPU does each heavy step: the forms that it has kernels for, their tiles, and packed weights."""

from argand.cpu.tactics.expand import expand
from argand.cpu.tactics.rules import RULES
from argand.program.graph import Program
from argand.program.passes.convolutions import mark_forgiving
from argand.program.passes.normalization import recognise
from argand.program.passes.spectral import spare_copies
from argand.program.target import Target
from argand.schedule.ir import Schedule
from argand.schedule.memory import assign_homes
from argand.schedule.scheduler import Scheduler


def schedule(program: Program, target: Target, apart: bool = False, direct: bool = False) -> Schedule:
    """The kernels that carry out a program, fused, laid out and given their memory.

    With `apart`, no two buffers share any, and each has a slot of its own. With `direct`, every
    convolution is the plain sum.
    """
    program = spare_copies(recognise(program), target)
    expanded = expand(program if direct else mark_forgiving(program), target)
    return assign_homes(Scheduler(target, RULES).program(expanded), apart)
