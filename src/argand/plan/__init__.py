"""From a graph to a program, and from a program to the kernels of a CPU."""

from argand.plan.expand import expand
from argand.plan.lower import Cut, lower
from argand.plan.memory import assign_homes
from argand.plan.patterns import recognise
from argand.plan.scheduler import Scheduler
from argand.plan.spectral import spare_copies
from argand.program.graph import Program
from argand.program.schedule import Schedule
from argand.program.target import Target

__all__ = ["Cut", "lower", "recognise", "schedule"]


def schedule(program: Program, target: Target, apart: bool = False) -> Schedule:
    """The kernels that carry out a program, fused, laid out and given their memory.

    With `apart`, no two buffers share any, and each has a slot of its own.
    """
    expanded = expand(spare_copies(recognise(program), target), target)
    return assign_homes(Scheduler(target).program(expanded), apart)
