"""How a CPU does each heavy step: the forms that it has kernels for, their tiles, and packed weights."""

from functools import partial

from argand.cpu.machine import Machine, machine_of
from argand.cpu.tactics.attention import attend_by_parts
from argand.cpu.tactics.bands import take_in_bands
from argand.cpu.tactics.channels import normalize_by_channel
from argand.cpu.tactics.expand import expand_products, has_kernel
from argand.cpu.tactics.gathers import gather_by_rows
from argand.cpu.tactics.rules import tactics
from argand.cpu.tactics.siblings import merge_siblings
from argand.cpu.tactics.updates import update_in_place
from argand.program.graph import Program
from argand.program.passes import LOWERED, Pass, run_passes
from argand.program.passes.bases import recognise_bases
from argand.program.passes.convolutions import mark_forgiving
from argand.program.passes.long_filters import transform_long_filters
from argand.program.passes.normalization import recognise
from argand.program.passes.spectral import spare_copies
from argand.program.rebuild import decompose
from argand.program.steering import prefer, working_on
from argand.program.target import Target
from argand.schedule import printer, verifier
from argand.schedule.ir import Launch, Schedule, walk
from argand.schedule.memory import assign_homes
from argand.schedule.scheduler import Scheduler

_SchedulePass = partial(Pass, show=printer.show, faults=verifier.faults)


def passes(machine: Machine, apart: bool = False, direct: bool = False) -> list[Pass]:
    """With `apart`, no two buffers share memory. With `direct`, every convolution is the plain sum."""
    return [
        LOWERED,
        Pass("normalization", recognise),
        *[Pass("bases", recognise_bases), Pass("long_filters", transform_long_filters)] * (not direct),
        Pass("spectral", partial(spare_copies, lanes=machine.lanes)),
        *[Pass("forgiving", mark_forgiving)] * (not direct),
        Pass("channels", normalize_by_channel),
        Pass("gathers", partial(gather_by_rows, machine=machine)),
        Pass("attention", partial(attend_by_parts, machine=machine)),
        Pass("decompose", partial(decompose, keep=partial(has_kernel, machine=machine)), optional=False),
        Pass("products", partial(expand_products, machine=machine), optional=False),
        Pass("siblings", partial(merge_siblings, machine=machine)),
        Pass("bands", partial(take_in_bands, machine=machine)),
        Pass("updates", update_in_place),
        _SchedulePass("schedule", Scheduler(tactics(machine)).program, optional=False),
        _SchedulePass("threads", partial(_allow_threads, machine=machine)),
        _SchedulePass("memory", partial(assign_homes, apart=apart), optional=False),
    ]


def schedule(program: Program, target: Target, apart: bool = False, direct: bool = False) -> Schedule:
    """The kernels that carry out a program, fused, laid out and given their memory."""
    return run_passes(program, passes(machine_of(target), apart, direct))


def _allow_threads(schedule: Schedule, machine: Machine) -> Schedule:
    for launch in walk(schedule.actions):
        if isinstance(launch, Launch):
            working_on(", ".join(launch.origins))
            grains = {"never": launch.grain, "always": 0, "when_long": machine.grain}
            launch.grain = grains[prefer("threads", [*grains], "when_long")]
    return schedule
