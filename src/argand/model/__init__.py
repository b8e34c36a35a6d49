"""Reading, checking and inlining a model. Outside this package it is plain records, not protobuf."""

from typing import TYPE_CHECKING

from argand.types.lazy import on_demand

if TYPE_CHECKING:
    from argand.model.binder import bind
    from argand.model.files import Source
    from argand.model.graph import Function, Graph, Model, Node
    from argand.model.read import read_model
    from argand.model.write import write_model
else:
    __getattr__ = on_demand(__name__)
