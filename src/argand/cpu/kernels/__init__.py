"""A generator for each kind of kernel. It is given the kernel, and the point outside all of its loops."""

from collections.abc import Callable
from typing import Any

from argand.cpu import ir, transforms
from argand.cpu.kernels.contraction import contraction
from argand.cpu.kernels.elementwise import loops
from argand.cpu.kernels.filters import filtering
from argand.cpu.kernels.fourier import tabulation, transform
from argand.cpu.kernels.narrow import narrow_contraction
from argand.cpu.kernels.ordered import compaction, scan, updates
from argand.cpu.kernels.point import Point
from argand.cpu.kernels.reduction import reduction
from argand.cpu.kernels.rows import rows
from argand.cpu.kernels.sort import sort
from argand.cpu.kernels.suppression import suppression
from argand.cpu.kernels.transpose import transpose
from argand.cpu.kernels.winograd import winograd

GENERATORS: dict[type, Callable[[Any, Point], None]] = {
    ir.Loops: loops,
    ir.Transpose: transpose,
    ir.Reduction: reduction,
    ir.Contraction: contraction,
    ir.NarrowContraction: narrow_contraction,
    ir.Winograd: winograd,
    ir.Rows: rows,
    ir.Scan: scan,
    ir.Sort: sort,
    ir.Suppression: suppression,
    ir.Updates: updates,
    ir.Compaction: compaction,
    ir.Filtering: filtering,
    transforms.Transform: transform,
    transforms.Tabulation: tabulation,
}
