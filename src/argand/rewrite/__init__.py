"""Graph to graph: what is done once to a bound model, before any input is seen."""

from argand.model import Graph
from argand.rewrite.complex import split_complex
from argand.rewrite.fold import fold_constants
from argand.rewrite.prune import prune

__all__ = ["optimise", "prune", "split_complex"]


def optimise(graph: Graph) -> Graph:
    """A bound graph that gives the same outputs with less work."""
    folded = prune(fold_constants(prune(graph)))
    split = split_complex(folded)
    return folded if split is folded else prune(fold_constants(split))
