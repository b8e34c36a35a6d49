"""What a kernel makes from its attributes, kept for as long as the node lives."""

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from argand.ops.annotations import NodeInfo

Table = TypeVar("Table")

_tables: dict[int, Any] = {}


def prepared(node: NodeInfo, make: Callable[[], Table]) -> Table:
    """What `make` gave on this node's first run. Equal `NodeInfo`s may be of different nodes, hence `id`."""
    if id(node) not in _tables:
        _tables.setdefault(id(node), make())
        weakref.finalize(node, _tables.pop, id(node), None)
    return _tables[id(node)]
