"""Kinds of step that a back end's tactics add to a program, and that the scheduler must know."""

from dataclasses import dataclass

from argand.program.graph import Primitive
from argand.program.movement import Assemble


@dataclass(frozen=True)
class Padding(Assemble):
    """An assembly that is laid out in C order, whatever the order of its parts."""


@dataclass(frozen=True)
class Heavy(Primitive):
    """A back end's own primitive, whose kernel can take an epilogue."""
