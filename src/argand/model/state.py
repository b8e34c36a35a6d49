"""Finding a graph's recurrent state: the outputs that feed its inputs at the next step.

Names find a pair, and types confirm it. Shapes and data flow never pair anything: they rank suggestions.
"""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from argand.model.graph import Graph, Node
from argand.types.errors import InvalidArgument
from argand.types.specs import DeclaredDim, OptionalSpec, contradicts, shape_of

_BEFORE = {"prev", "previous", "past", "old", "init", "initial", "cur", "current"}
_AFTER = {"next", "new", "present", "updated", "final", "n"}
_DIRECTIONS = {"in", "input", "out", "output", "i", "o"}
_STATE_WORDS = {"h", "c", "hidden", "cell", "state", "cache", "cached", "memory", "mem", "buffer", "carry"}
_STATE_WORDS |= {"context", "history", "kv", "rnn", "lstm", "gru", "recurrent", "tail", "overlap", "offset"}

# Operators that hand a value on unchanged, and those that read nothing but its shape.
_MOVES = {"Identity", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Cast", "Expand"}
_MOVES |= {"Slice", "Split", "Concat", "Gather"}
_SHAPE_READERS = {"Shape", "Size"}
_CROSSING = 4
"""The cost of entering a recurrent operator by one state and leaving it by another."""

_SHOWN = 12
_OFFLINE = (
    "If the model is for whole signals, argand.streamable(model, path, time={input: axis}), "
    "or the command `argand streamable`, makes one that streams."
)


@dataclass(frozen=True)
class Candidate:
    input: str
    output: str
    distance: float
    """How much arithmetic lies on the shortest path between them; infinite if there is no path."""

    def __str__(self) -> str:
        how = {0: "carried straight through", math.inf: "not computed from it"}.get(self.distance)
        return f"{self.input!r} <- {self.output!r}   {how or f'at distance {self.distance:.0f}'}"


def find_pairs(graph: Graph, optional: bool = False) -> dict[str, str]:
    """For each state input, the output that feeds it. If names do not settle that, the error has suggestions.

    With `optional`, a graph in which no name suggests state has none.
    """
    matches = _matches(graph)
    pairs = _certain(matches)
    doubts = [name for name in matches if name not in pairs] + _overlooked(graph, pairs)
    if (pairs or optional) and not doubts:
        return pairs
    candidates = rank_candidates(graph)
    if not candidates:
        raise InvalidArgument(f"the model has no state: none of its outputs could feed an input. {_OFFLINE}")
    cause = (
        f"do not settle whether {doubts[0]!r} is state" if doubts else "do not say which outputs are state"
    )
    ranked = "".join(f"\n    {candidate}" for candidate in candidates[:_SHOWN])
    raise InvalidArgument(
        f"the model's names {cause}. These fit by shape, the likeliest by data flow first:{ranked}\n"
        f"Give the pairs, as in session.stream({suggest_pairs(graph)}). "
        f"argand.annotate saves them in the file.\n{_OFFLINE}"
    )


def checked_pairs(graph: Graph, pairs: Mapping[str, str]) -> dict[str, str]:
    """Pairs that were given by hand, in the order of the graph's inputs. A path stands for all below it."""
    pairs = dict(pair for given in pairs.items() for pair in _spread(graph, *given))
    for name, output in pairs.items():
        if name not in graph.required or output not in graph.outputs:
            swapped = " Are they the wrong way round?" * (name in graph.outputs and output in graph.inputs)
            raise InvalidArgument(
                f"{name!r}: {output!r} does not pair an input with an output.{swapped} "
                f"The inputs are {list(graph.required)}, and the outputs {list(graph.outputs)}"
            )
        if not _fits(graph, name, output):
            raise InvalidArgument(
                f"output {output!r}, {graph.specs[output]}, cannot feed input {name!r}, {graph.specs[name]}"
            )
    return {name: pairs[name] for name in graph.inputs if name in pairs}


def _spread(graph: Graph, path: str, source: str) -> list[tuple[str, str]]:
    below = [] if path in graph.inputs else [name for name in graph.inputs if name.startswith(f"{path}.")]
    return [(name, f"{source}{name.removeprefix(path)}") for name in below] or [(path, source)]


def suggest_pairs(graph: Graph) -> dict[str, str]:
    """The likeliest pairs: those that names give, then the best candidates for what is left."""
    pairs = _certain(_matches(graph))
    for candidate in rank_candidates(graph):
        free = candidate.input not in pairs and candidate.output not in pairs.values()
        if free and candidate.distance < math.inf:
            pairs[candidate.input] = candidate.output
    inputs = graph.required
    kept = inputs[1:] if len(pairs) == len(inputs) > 1 else inputs
    return {name: pairs[name] for name in kept if name in pairs}


def rank_candidates(graph: Graph) -> list[Candidate]:
    """Every input and output whose types fit, nearest first. The graph's nodes must be in order."""
    candidates = []
    for name in graph.required:
        if fitting := [output for output in graph.outputs if output != name and _fits(graph, name, output)]:
            distances = _distances(graph, name)
            candidates += [Candidate(name, output, distances.get(output, math.inf)) for output in fitting]
    named = _matches(graph)
    candidates = [x for x in candidates if x.output in named.get(x.input, ()) or not _is_signal(graph, x)]

    def rank(candidate: Candidate) -> tuple[float, bool, float]:
        likeness = difflib.SequenceMatcher(None, candidate.input, candidate.output).ratio()
        return candidate.distance, candidate.input == graph.required[0], -likeness

    return sorted(candidates, key=rank)


def _is_signal(graph: Graph, candidate: Candidate) -> bool:
    """Whether it would feed a result back into the data. By custom the data comes first, as does its like."""
    first = graph.required[0]
    if len(graph.required) == 1 or len(graph.outputs) == 1:
        return True
    shape = _shape(graph, first) or ()
    has_time = any(not isinstance(size, int) for size in shape[1:] or shape)
    is_data = candidate.input == first or (has_time and _shape(graph, candidate.input) == shape)
    return is_data and candidate.distance > 0


def _matches(graph: Graph) -> dict[str, list[str]]:
    """For each input that has any, the outputs that are named after it and fit it."""
    words = {name: _words(name) for name in (*graph.inputs, *graph.outputs)}
    found = {
        name: [
            output
            for output in graph.outputs
            if _named_after(words[name], words[output], name == graph.required[0])
            and _fits(graph, name, output)
        ]
        for name in graph.required
    }
    return {name: outputs for name, outputs in found.items() if outputs}


def _certain(matches: Mapping[str, list[str]]) -> dict[str, str]:
    claimed = [output for outputs in matches.values() for output in outputs]
    return {name: first for name, (first, *rest) in matches.items() if not rest and claimed.count(first) == 1}


def _overlooked(graph: Graph, pairs: Mapping[str, str]) -> list[str]:
    """Unpaired inputs that look like a paired one and have an output to spare, as `c` does beside `h`."""
    inputs = [name for name in graph.required if name not in pairs]
    outputs = [name for name in graph.outputs if name not in pairs.values()]
    state_specs = [graph.specs.get(name) for name in pairs]
    twins = [name for name in inputs[1:] if graph.specs.get(name) in state_specs]
    return [name for name in twins if any(_fits(graph, name, output) for output in outputs[1:])]


def _words(name: str) -> list[str]:
    """`past_key_values.0.key` is past, 0, key; `stateN` is state, n; `hn` is h, n."""
    name = re.sub(
        r"^([hc])n$",
        r"\1_n",
        name.replace("past_key_values", "past").replace("present_key_values", "present"),
    )
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+", name)]


def _named_after(before: list[str], after: list[str], is_first: bool) -> bool:
    if before == after:
        return False
    # A word that both names have, like the `n` of `n_layers`, says nothing of time.
    earlier, later = _BEFORE.intersection(before) - set(after), _AFTER.intersection(after) - set(before)
    stem = [word for word in before if word not in earlier | _DIRECTIONS]
    theirs = [word for word in after if word not in later | _DIRECTIONS]
    # `h0` begins what `hn` ends.
    if stem != theirs and not (stem == [*theirs, "0"] and theirs):
        return False
    if all(map(str.isdecimal, stem)):  # `past_1` and `present_1` say enough; `input_1` and `output_1` do not.
        return bool(earlier and later)
    # `audio_in` and `audio_out` are no state, so for a model's first input "in" and "out" are not enough.
    timely = bool(earlier or later)
    return (
        timely
        or not is_first
        or any(word in _STATE_WORDS or word.removesuffix("s") in _STATE_WORDS for word in stem)
    )


def _fits(graph: Graph, name: str, output: str) -> bool:
    """Whether nothing that is declared keeps the output from feeding the input."""
    specs = graph.specs.get(name), graph.specs.get(output)
    taken, given = (spec.element if isinstance(spec, OptionalSpec) else spec for spec in specs)
    return taken is None or given is None or not contradicts(taken, given)


def _distances(graph: Graph, source: str) -> dict[str, float]:
    """For each value that is computed from `source`, the cost of the cheapest path to it."""
    distances = {source: 0.0}
    for node in graph.nodes:
        if node.op_type not in _SHAPE_READERS:
            for read, made, cost in _edges(node):
                if read in distances:
                    distances[made] = min(distances.get(made, math.inf), distances[read] + cost)
    return distances


def _edges(node: Node) -> Iterator[tuple[str, str, int]]:
    carried = _carried(node)
    for read in node.reads:
        for made in filter(None, node.outputs):
            if carried:
                yield read, made, 0 if (read, made) in carried else _CROSSING
            else:
                yield read, made, 0 if node.op_type in _MOVES else 1


def _carried(node: Node) -> list[tuple[str, str]]:
    """The first and last value of each state of a recurrent operator."""
    if node.op_type in ("RNN", "GRU", "LSTM"):
        return list(zip(node.inputs[5:7], node.outputs[1:]))
    if node.op_type == "Loop":
        return list(zip(node.inputs[2:], node.outputs))
    if node.op_type == "Scan":
        return list(zip(node.inputs[: -node.attributes.get("num_scan_inputs", 1)], node.outputs))
    return []


def opening_shape(
    graph: Graph, name: str, output: str, fed: Mapping[str, tuple[int, ...]]
) -> list[int] | None:
    """The shape of a state at the first step, given those of the other inputs; `None` if nothing tells."""
    taken, given = _shape(graph, name), _shape(graph, output)
    if taken is None and given is None:
        return None
    unknown = (None,) * len(taken or given or ())
    declared = [pair for other, shape in fed.items() for pair in zip(_shape(graph, other) or (), shape)]
    named = {label: size for label, size in declared if isinstance(label, str)}
    batch = next((shape[0] for other, shape in fed.items() if _opens_with_batch(graph, other, shape)), 1)
    sizes, guessed = [], []
    for axis, (before, after) in enumerate(zip(taken or unknown, given or unknown)):
        if isinstance(before, int) or before in named:
            sizes.append(before if isinstance(before, int) else named[before])
        elif _grows(graph, name, output, axis, len(unknown)) or re.search("past|cache", str(before).lower()):
            sizes.append(0)
        elif isinstance(after, int) or after in named:
            sizes.append(after if isinstance(after, int) else named[after])
        else:
            sizes.append(batch)
            guessed.append(axis)
    return sizes if len(guessed) <= 1 else None


def _shape(graph: Graph, name: str) -> tuple[DeclaredDim, ...] | None:
    return shape_of(graph.specs.get(name))


def _opens_with_batch(graph: Graph, name: str, shape: tuple[int, ...]) -> bool:
    return bool(shape) and not isinstance((_shape(graph, name) or (None,))[0], int)


def _grows(graph: Graph, name: str, output: str, axis: int, rank: int) -> bool:
    """Whether the output is the input with more joined on along this axis, as in a cache of keys."""
    for node in graph.nodes:
        if output in node.outputs:
            if node.op_type == "Identity":
                return _grows(graph, name, node.inputs[0], axis, rank)
            return node.op_type == "Concat" and name in node.inputs and node.attributes["axis"] % rank == axis
    return False
