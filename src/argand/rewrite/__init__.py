"""Graph to graph: what is done once to a bound model, before any input is seen."""

from argand.model import Graph
from argand.rewrite.fold import fold_constants
from argand.rewrite.prune import prune

__all__ = ["optimise", "prune"]


def optimise(graph: Graph) -> Graph:
    """A bound graph that gives the same outputs with less work."""
    return prune(fold_constants(prune(graph)))
