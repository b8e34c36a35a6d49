"""How a graph is divided between a program and NumPy."""

from dataclasses import dataclass, field


@dataclass
class Cut:
    """Where a program ends and NumPy takes over. Nodes are given by their place in the graph."""

    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    """What the program takes and gives."""
    complex: list[str] = field(default_factory=list)
    """Those of them that are complex. To the program they are floats, with a last axis of 2."""
    interpreted: list[tuple[int, str]] = field(default_factory=list)
    """The nodes that run on NumPy straight after it, each with the reason."""
    later: list[int] = field(default_factory=list)
    """The nodes that wait for those."""
    compiled: bool = False
    """Whether the program has work to do: outputs, or guards on the reasons why nodes are left to NumPy."""
    accident: str = ""
    """A lowering's claim that its node is at fault. If NumPy then runs the node, the lowering was."""
