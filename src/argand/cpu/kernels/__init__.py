"""A generator for each kind of kernel. It is given the kernel, and the point outside all of its loops."""

from collections.abc import Callable
from typing import Any

from argand.cpu.kernels.contraction import contraction
from argand.cpu.kernels.elementwise import loops
from argand.cpu.kernels.filters import filtering
from argand.cpu.kernels.fourier import tabulation, transform
from argand.cpu.kernels.mixing import mixing
from argand.cpu.kernels.ordered import compaction, sweep, updates
from argand.cpu.kernels.point import Point
from argand.cpu.kernels.reduction import reduction
from argand.cpu.kernels.rows import rows
from argand.cpu.kernels.sort import sort
from argand.cpu.kernels.tiles import tiles
from argand.cpu.tactics.filters import Filtering
from argand.schedule import ir, transforms

GENERATORS: dict[type, Callable[[Any, Point], None]] = {
    ir.Loops: loops,
    ir.Tiles: tiles,
    ir.Reduction: reduction,
    ir.Contraction: contraction,
    ir.Mixing: mixing,
    ir.Rows: rows,
    ir.Sweep: sweep,
    ir.Sort: sort,
    ir.Updates: updates,
    ir.Compaction: compaction,
    Filtering: filtering,
    transforms.Transform: transform,
    transforms.Tabulation: tabulation,
}
