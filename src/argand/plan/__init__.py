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


def schedule(program: Program, target: Target) -> Schedule:
    """The kernels that carry out a program, fused, laid out and given their memory."""
    return assign_homes(Scheduler(target).program(expand(spare_copies(recognise(program), target), target)))
