"""ONNX's backend interface, as in `onnx.backend.test.BackendTest(argand.backend)`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import onnx
from onnx.backend.base import Backend, BackendRep

from argand.model import Graph, Model, Source, write_model
from argand.model.read import Reader
from argand.model.tensors import TensorReader
from argand.session.session import InferenceSession
from argand.session.shell.options import SessionOptions
from argand.session.shell.providers import get_device
from argand.types.errors import ArgandError, InvalidArgument

__all__ = ["is_compatible", "prepare", "run", "run_model", "run_node", "supports_device"]


class ArgandRep(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> Any:
        """The outputs, as a list. `inputs` is a list in the model's order, a dict by name, or one array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [each.name for each in self.session.get_inputs()]
            if len(values) > len(names):
                raise InvalidArgument(f"the model takes {names}, and is given {len(values)} values")
            inputs = dict(zip(names, values))
        return self.session.run(None, inputs)


class ArgandBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU" or (device.partition(":")[0] == "CUDA" and get_device() == "GPU")

    @classmethod
    def is_compatible(cls, model: Source, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except ArgandError:
            return False
        return True

    @classmethod
    def prepare(
        cls, model: Source | InferenceSession | ArgandRep, device: str = "CPU", **kwargs: Any
    ) -> ArgandRep:
        """Keywords are `ops`, and attributes of `SessionOptions`. As in ORT, any others are passed over."""
        if isinstance(model, InferenceSession | ArgandRep):
            return model if isinstance(model, ArgandRep) else ArgandRep(model)
        if not cls.supports_device(device):
            raise InvalidArgument(f"device {device!r} is not available")
        options = SessionOptions(
            **{name: value for name, value in kwargs.items() if hasattr(SessionOptions, name)}
        )
        gpu = ("CUDAExecutionProvider", {"device_id": device.partition(":")[2] or "0"})
        return ArgandRep(
            InferenceSession(model, options, None if device == "CPU" else [gpu], ops=kwargs.get("ops", ()))
        )

    @classmethod
    def run_model(cls, model: Source, inputs: Any, device: str = "CPU", **kwargs: Any) -> Any:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> Any:
        """One node, at `opset_version` or else the newest. `inputs` are those that it names."""
        opsets = {"": onnx.defs.onnx_opset_version(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()}
        opsets[node.domain] = kwargs.get("opset_version", opsets.get(node.domain, 1))
        feeds = inputs if isinstance(inputs, Mapping) else dict(zip(filter(None, node.input), inputs))
        nodes = (Reader(opsets, TensorReader(None)).node(node),)
        graph = Graph(tuple(feeds), tuple(filter(None, node.output)), nodes)
        return cls.run_model(write_model(Model(graph, opsets)), feeds, device, **kwargs)


is_compatible = ArgandBackend.is_compatible
prepare = ArgandBackend.prepare
run = run_model = ArgandBackend.run_model
run_node = ArgandBackend.run_node
supports_device = ArgandBackend.supports_device
