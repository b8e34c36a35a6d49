"""How a GPU does each step: by which stage or library, and in which team and launch."""

from functools import partial

from argand.gpu.ir import Card
from argand.gpu.tactics.assemblies import inline_assemblies
from argand.gpu.tactics.expand import expand
from argand.gpu.tactics.layers import is_left_whole, with_library_layers
from argand.gpu.tactics.overlaps import overlap_in_kernels
from argand.gpu.tactics.plans import Plans
from argand.gpu.tactics.teams import form_teams
from argand.program.graph import Program
from argand.program.passes import LOWERED, Pass, run_passes
from argand.program.passes.convolutions import mark_forgiving
from argand.program.passes.spectral import spare_copies
from argand.program.rebuild import decompose
from argand.schedule import printer, verifier
from argand.schedule.ir import Schedule
from argand.schedule.scheduler import Scheduler


def schedule(program: Program, card: Card, direct: bool = False) -> Schedule:
    """The launches that carry out a program. With `direct`, every convolution is the plain sum."""
    plans = Plans()
    passes = [
        LOWERED,
        Pass("spectral", partial(spare_copies, lanes=lambda _: 1)),
        *[Pass("forgiving", mark_forgiving)] * (not direct),
        Pass("layers", with_library_layers),
        Pass("overlaps", partial(overlap_in_kernels, card=card)),
        Pass("decompose", partial(decompose, keep=is_left_whole), optional=False),
        Pass("stages", partial(expand, card=card), optional=False),
        Pass("assemblies", inline_assemblies),
        Pass("schedule", Scheduler(plans.tactics).program, False, printer.show, verifier.faults),
        Pass(
            "teams",
            partial(form_teams, card=card, patchwork=plans.patchwork),
            False,
            printer.show,
            lambda _: (),
        ),
    ]
    return run_passes(program, passes)
