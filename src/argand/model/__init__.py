"""Reading, checking and inlining a model. Outside this package it is plain records, not protobuf."""

from argand.model.bind import bind
from argand.model.graph import Function, Graph, Model, Node
from argand.model.read import Source, read_model
from argand.model.write import write_model
