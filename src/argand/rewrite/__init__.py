"""Graph to graph: what is done once to a bound model, before any input is seen."""

from argand.model import Graph
from argand.rewrite.complex import split_complex
from argand.rewrite.fold import fold_constants
from argand.rewrite.prune import prune
from argand.rewrite.quantized import in_integers
from argand.rewrite.wide import keep_wide

__all__ = ["keep_wide", "optimise", "prune", "split_complex"]


def optimise(graph: Graph, wide: bool = True) -> Graph:
    """A bound graph that gives the same outputs with less work. `wide` suits a CPU: see `keep_wide`."""
    folded = prune(fold_constants(prune(in_integers(keep_wide(prune(graph)))) if wide else prune(graph)))
    split = split_complex(folded)
    return folded if split is folded else prune(fold_constants(split))
