"""From a captured program to a model with a signature, in which complex dtypes are still ordinary ones."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import sympy
import torch
from torch import Tensor, fx
from torch.export.graph_signature import InputKind, OutputKind

from argand.model import Graph, Model
from argand.model.signature import Signature, StatePair, leaves, map_leaves, with_signature
from argand.pytorch import dynamic, progress
from argand.pytorch.assumptions import Assumptions
from argand.pytorch.builder import Builder
from argand.pytorch.capture import Captured, weight_name
from argand.pytorch.haste import remembering_arithmetic
from argand.pytorch.internals import enable_python_dispatcher
from argand.pytorch.loops.extract import extract_loops
from argand.pytorch.loops.write import Rolled
from argand.pytorch.nodes import Export
from argand.pytorch.places import quoted
from argand.pytorch.refusals import REFUSAL, gated, write_checks
from argand.pytorch.sizes import relabel, size_oblivious
from argand.pytorch.state import Pairing, can_feed, next_name, output_names
from argand.pytorch.structure import Arguments
from argand.pytorch.translate import Translator
from argand.pytorch.walk import Walker, live_nodes
from argand.types.arrays import Array, as_pairs
from argand.types.errors import InvalidArgument, Unsupported
from argand.types.specs import Spec, TensorSpec
from argand.types.torch_arrays import to_array

_SHARED_WEIGHT_BYTES = 1 << 24
"""Past this, a weight with several readers, such as a tied embedding, is not also stored transposed."""


class TranslationWarning(RuntimeWarning):
    """A fault of Argand's, which export has worked round."""


@dataclass(frozen=True)
class Converted:
    model: Model
    signature: Signature
    buffers: Mapping[str, str]
    """For each buffer that the module updates, the name of its input."""
    traced: Mapping[fx.Node, str]
    """The value that each of the program's tensors became."""
    everything: Graph
    """The graph with all of those values as outputs, in which to look for a wrong one."""
    shapes: Mapping[str, Any]
    """Of the values whose sizes are all known, as numbers or as expressions."""
    assumptions: Assumptions
    selector: Graph
    """It tells from the inputs' sizes whether the module takes the branches that the model holds."""


class Conversion:
    def __init__(
        self, captured: Captured, arguments: Arguments, axes: Sequence[dynamic.Axis], export: Export
    ) -> None:
        self._program, self._result = captured.program, captured.result
        self._arguments, self._axes, self._oblivious = arguments, axes, captured.oblivious
        self._assumptions, self._memos = captured.assumptions, captured.memos
        self._placeholders = self._program.graph.find_nodes(op="placeholder")
        self._fake_mode = captured.fake_mode
        self._builder = Builder(arguments.tensors)
        self._translator = export.translator = Translator(self._builder, self._fake_mode)
        self._deferred = export.deferred
        self._inputs: dict[str, Tensor] = {}
        self._buffers: dict[str, str] = {}

    def run(self, state: Any) -> Converted:
        progress.begin("translating")
        walker = Walker(self._translator, self._assumptions)
        weights = self._weights()
        initial = {target: weights[target] for target in self._updated_buffers()}
        with self._translating():
            extract_loops(
                self._program.graph_module, self._deferred, partial(Rolled, walker.body), walker.roots
            )
            results = walker.run(self._program.graph_module, self._bind_inputs(weights))
            outputs, updates = self._sorted(results)
            traced = {
                node: self._translator.name_of(value)
                for node, value in walker.values.items()
                if isinstance(value, Tensor) and node.graph is self._program.graph
            }

        for op, error in self._translator.faults.items():
            warnings.warn(
                f"Argand's own translation of {op} failed, so the file has PyTorch's, which may be slower or "
                f"less exact. Please report this: {type(error).__name__}: {error}",
                TranslationWarning,
                stacklevel=7,
            )
        labels = dynamic.names(self._axes, self._inputs)
        pairs = self._pairs(state, outputs, labels)
        inputs = [*self._inputs, *self._buffers.values()]
        names = output_names(self._result, pairs, [*inputs, *map(next_name, self._buffers.values())])
        outputs = {names[path]: value for path, value in outputs.items()}
        outputs |= {next_name(self._buffers[target]): value for target, value in updates.items()}
        graph = self._checked(inputs, outputs)

        read = _read_by(graph).union(self._buffers.values())
        graph = replace(graph, inputs=tuple(name for name in inputs if name in read))
        carried = [StatePair(source, names[target]) for source, target in pairs.items() if source in read]
        carried += [_buffer_state(name, initial[target]) for target, name in self._buffers.items()]
        signature = self._signature(graph, names, carried)
        graph = replace(graph, specs={name: _relabelled(spec, labels) for name, spec in graph.specs.items()})
        model = Model(graph, self._builder.opsets, producer="argand", producer_version=version("argand"))
        made = tuple(dict.fromkeys(traced.values()))
        everything = Graph(tuple(inputs), made, tuple(self._builder.nodes), self._builder.constants)
        specs = self._builder.specs.items()
        shapes = {name: spec.shape for name, spec in specs if None not in (spec.shape or ())}
        model, selector = with_signature(model, signature), self._selector(inputs)
        return Converted(
            model, signature, self._buffers, traced, everything, shapes, self._assumptions, selector
        )

    def _checked(self, inputs: Sequence[str], outputs: Mapping[str, str]) -> Graph:
        """The finished graph, with a check of each assumption."""
        assumptions, sizes = self._assumptions, self._translator.sizes
        unread = set(inputs) - _read_by(self._builder.finish(inputs, outputs))
        for axis, symbol in assumptions.symbols.items():
            if axis.path not in unread or not sizes.source(symbol):
                sizes.learn_axis(symbol, axis.path, axis.index)
        # What PyTorch says of an input that nothing reads cannot matter.
        idle = {symbol for symbol in assumptions.symbols.values() if sizes.source(symbol) in unread}
        early: dict[object, str] = {}
        late: dict[object, str] = {}
        for condition, assumption in assumptions.made.items():
            if assumption.is_modules and not sizes.knows(condition):
                raise Unsupported(
                    f"the module branches on a number that the file cannot check.{quoted(assumption.place)}\n"
                    "Use torch.where or torch.cond"
                )
            if sizes.knows(condition) and (assumption.is_modules or not condition.free_symbols <= idle):
                assumptions.indices.require_outside(condition, assumption.place)
                source = assumption.place.brief if assumption.place else "dynamic_shapes"
                message = f"{REFUSAL} {assumptions.worded(condition)}, because of {source}"
                (early if assumptions.nearby.settles(condition) else late)[condition] = message
        zeros = {self._builder.fresh("checked"): messages for messages in (early, late)}
        checks = {name: write_checks(self._builder, sizes, each) for name, each in zeros.items() if each}
        graph = self._builder.finish(inputs, {**outputs, **checks})
        first, last = (name if name in checks else None for name in zeros)
        return gated(graph, self._builder.fresh, first, last) if checks else graph

    def _selector(self, inputs: Sequence[str]) -> Graph:
        made, settles = self._assumptions.made.values(), self._assumptions.nearby.settles
        branches = sympy.And(*(each.condition for each in made if each.is_branch and settles(each.condition)))
        holds = self._translator.sizes.truth(branches)
        graph = self._builder.finish(inputs, {self._builder.fresh("applies"): holds})
        return replace(graph, inputs=tuple(name for name in inputs if name in _read_by(graph)))

    @contextmanager
    def _translating(self) -> Iterator[None]:
        # In inference mode, an operator such as `linear` reaches the translator before it is decomposed.
        with (
            torch.inference_mode(),
            enable_python_dispatcher(),
            size_oblivious(self._oblivious),
            self._fake_mode,
            remembering_arithmetic(),
        ):
            yield

    def _weights(self) -> dict[str, Any]:
        stored = {**self._program.state_dict, **self._program.constants}
        return {target: to_array(tensor) for target, tensor in stored.items() if isinstance(tensor, Tensor)}

    def _updated_buffers(self) -> list[str]:
        written = self._program.graph_signature.buffers_to_mutate.values()
        return [target for target in written if weight_name(target) not in self._memos]

    def _bind_inputs(self, weights: Mapping[str, Any]) -> list[Tensor]:
        paths, tensors, updated = iter(self._arguments.tensors), [], self._updated_buffers()
        for spec, node in zip(self._program.graph_signature.input_specs, self._placeholders):
            if spec.kind is InputKind.USER_INPUT:
                name = next(paths)
            elif spec.target in updated:
                name = self._buffers[spec.target] = self._builder.fresh(weight_name(spec.target))
            elif spec.target in weights:
                name = self._builder.weight(weights[spec.target], weight_name(spec.target))
                if (
                    weights[spec.target].nbytes > _SHARED_WEIGHT_BYTES
                    and len({x.target for x in node.users}) > 1
                ):
                    self._builder.pinned.add(name)
            else:
                raise Unsupported(f"the module holds {spec.target or spec.arg.name!r}, which is not a tensor")
            tensors.append(self._translator.tensor(name, node.meta["val"]))
            if spec.kind is InputKind.USER_INPUT:
                self._inputs[name] = tensors[-1]
        # Sizes are read from inputs that are needed anyway, so that one that is ignored need not be given.
        live = set(live_nodes(self._program.graph))
        for _, tensor in sorted(zip(self._placeholders, tensors), key=lambda pair: pair[0] not in live):
            self._translator.sizes.learn_shape(self._translator.name_of(tensor), tensor.shape)
        return tensors

    def _sorted(self, results: Sequence[Tensor]) -> tuple[dict[str, str], dict[str, str]]:
        """The values of the result's paths, and the new values of the buffers."""
        paths = (leaf.name for leaf in leaves(self._result))
        outputs, updates, written = {}, {}, {}
        for spec, tensor in zip(self._program.graph_signature.output_specs, results):
            value, target = self._translator.name_of(tensor), spec.target or ""
            if spec.kind is OutputKind.USER_OUTPUT:
                outputs[next(paths)] = value
            elif weight_name(target) in self._memos:
                continue
            elif spec.kind is OutputKind.BUFFER_MUTATION:
                updates[target] = value
                old, new = self._builder.specs[self._buffers[target]], self._builder.specs[value]
                if not can_feed(new, old):
                    raise Unsupported(
                        f"buffer {weight_name(target)!r} is a {old}, and a call makes it a {new}"
                    )
            elif spec.kind is OutputKind.USER_INPUT_MUTATION:
                written[dict(zip(self._program.graph_signature.user_inputs, self._inputs))[target]] = value
            else:
                raise Unsupported(
                    f"the module changes {weight_name(target)!r}. Make it a buffer, to be state"
                )
        for path in (path for path, value in written.items() if value not in outputs.values()):
            warnings.warn(
                f"the module writes to its argument {path!r}. "
                "The file will not: return it, if the caller needs it",
                stacklevel=8,
            )
        if not outputs and not updates:
            raise InvalidArgument("the module returns no tensor, so there is nothing to export")
        return outputs, updates

    def _pairs(self, state: Any, outputs: Mapping[str, str], labels: Mapping[str, str]) -> dict[str, str]:
        self._builder.specs.update({path: self._translator.spec(x) for path, x in self._inputs.items()})
        values = {path: path for path in self._inputs}, outputs
        inputs, results = (
            {path: _relabelled(self._builder.specs[name], labels) for path, name in side.items()}
            for side in values
        )
        pairing = Pairing(self._arguments.tree, self._result, inputs, results)
        return pairing.found() if state is None else pairing.given(state)

    def _signature(self, graph: Graph, names: Mapping[str, str], state: Sequence[StatePair]) -> Signature:
        trees = {str(name): tree for name, tree in self._arguments.described(graph.inputs).items()}
        positional = {name: trees.pop(name) for name in self._arguments.positional_names()}
        result = map_leaves(self._result, lambda leaf: replace(leaf, name=names[leaf.name]))
        return Signature(positional, trees, result, tuple(state))


def _read_by(graph: Graph) -> set[str]:
    return {name for node in graph.nodes for name in node.reads}


def _buffer_state(name: str, first: Array) -> StatePair:
    return StatePair(name, next_name(name), as_pairs(first) if first.any() else None, np.iscomplexobj(first))


def _relabelled(spec: Spec, labels: Mapping[str, str]) -> TensorSpec:
    assert isinstance(spec, TensorSpec)
    shape = spec.shape and tuple(
        relabel(size, labels) if isinstance(size, str) else size for size in spec.shape
    )
    return replace(spec, shape=shape)
