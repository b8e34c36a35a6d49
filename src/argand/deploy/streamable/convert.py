"""`argand.streamable`: lower, stream, lift, verify, write."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from argand.deploy.examples import first_that_runs
from argand.deploy.portable.convert import bound_quietly
from argand.deploy.portable.interface import with_pairs
from argand.deploy.portable.rewrite import check_original_is_spared
from argand.deploy.portable.verify import seeded
from argand.deploy.streamable import front, verify
from argand.deploy.streamable.live import live_model
from argand.deploy.streamable.offline import axes_of, check_time, lowered, own_state
from argand.deploy.streamable.report import Report
from argand.interpret import Interpreter
from argand.model import Graph, Model, Source, read_model
from argand.model.save import staged
from argand.model.signature import flat_signature, signature_of
from argand.model.timing import timing_of
from argand.model.write import write_model
from argand.ops import Domain
from argand.ops.catalogue import Catalogue
from argand.program import Decline
from argand.rewrite import prune, split_complex
from argand.session.core.ports import Port
from argand.streaming import Refusal, streamed
from argand.types import dims, dtypes
from argand.types.arrays import as_pairs
from argand.types.errors import InvalidArgument, Unsupported
from argand.types.files import check_destination
from argand.types.specs import dtype_of
from argand.types.text import one_line


def streamable(
    model: Source,
    path: str | os.PathLike[str],
    time: Mapping[str, int],
    block: int | None = None,
    *,
    ops: Iterable[Domain] = (),
    inputs: Mapping[str, Any] | None = None,
    verify: bool = True,
    tolerance: float = 1e-3,
) -> Report:
    """Write a model that takes a signal in pieces and gives what the original gives for the whole.

    If some node needs the whole signal, it raises `Unsupported` and writes nothing.

    Args:
        time: The axis of time of each input that streams. Or that of an inner tensor: then what comes
            before it runs once, and the rest streams out.
        block: How many elements of the first of those a step takes. With it, a step has fixed shapes.
        ops: The model's custom operators. Those that stream need a native form.
        inputs: Feeds of the original, on which the result is verified. By default they are made up.
        tolerance: The difference that verification allows, as a share of each output's largest value.
    """
    if block is not None and (isinstance(block, bool) or not hasattr(block, "__index__") or block < 1):
        raise InvalidArgument(f"`block` is a positive whole number or None, not {block!r}")
    original, path = read_model(model), Path(path)
    check_destination(path)
    check_original_is_spared(model, path)
    if timing_of(original):
        raise InvalidArgument("the model streams already. Give the one for whole signals")
    conversion = _Conversion(original, Catalogue(ops), time, inputs)
    try:
        return conversion.written(path, block and int(block), tolerance if verify else None)
    except Refusal as refusal:
        blamed = conversion.described(refusal.origin) if refusal.origin else "the model"
        along = ", ".join(f"axis {axis} of {name!r}" for name, axis in time.items())
        raise Unsupported(f"{blamed} cannot stream along {along}: {refusal}") from None


class _Conversion:
    def __init__(
        self, original: Model, catalogue: Catalogue, time: Mapping[str, int], inputs: Mapping[str, Any] | None
    ) -> None:
        self._catalogue = catalogue
        bound, self._whole = _real(original, catalogue)
        check_time(self._whole, time)
        self._original = with_pairs(replace(original, graph=self._whole), bound, Counter())
        self._unbound = original
        self._signature = signature_of(self._original) or flat_signature(self._whole)
        self._example = _admitted(bound, inputs) if inputs else {}
        self._source, self._time = next(iter(time)), {name: int(axis) for name, axis in time.items()}

    def described(self, origin: str) -> str:
        """A node without a name goes by what it makes."""
        node = next((node for node in self._whole.walk() if node.name == origin), None)
        return (
            str(node)
            if node
            else f"node {one_line(origin if origin.startswith('that makes') else repr(origin))}"
        )

    def written(self, path: Path, block: int | None, tolerance: float | None) -> Report:
        whole, halves = self._whole, None
        if self._source in whole.inputs:
            time, example = axes_of(whole, self._time, self._signature), self._example
            signature = replace(self._signature, state=tuple(own_state(whole, self._signature, time)))
            carried = {pair.output for pair in signature.state}
            graph = prune(
                replace(whole, outputs=tuple(name for name in whole.outputs if name not in carried))
            )
        else:
            self._example = self._example or _made_up(whole, self._time)
            halves = front.cut(whole, self._time, self._example)
            graph, time, example = halves.back, halves.time, halves.example
            signature = flat_signature(graph)
        offline = lowered(graph, time)
        live = streamed(
            offline.program, {graph.inputs.index(name): axis for name, axis in time.items()}, block
        )
        try:
            model = live_model(self._original, offline, live, signature, whole.inputs)
        except Decline as reason:
            raise Refusal(f"its step cannot be written as ONNX: {reason}") from None
        result = front.joined(model, halves, self._signature, self._catalogue) if halves else model
        with staged(result, path) as draft:
            verdict = None
            if tolerance is not None:
                stream = verify.stream_of(write_model(model) if halves else draft)
                verdict = verify.verified(offline, live, stream, example, tolerance)
                if halves and not math.isnan(verdict.difference):
                    self._verify_whole(read_model(draft), tolerance)
        timing = timing_of(result)
        assert timing
        wait = (
            "the wait for a block to fill, which pushes of whole blocks are spared"
            if block
            else "the wait for a whole stride"
        )
        causes = tuple((self.described(origin) if origin else wait, share) for origin, share in live.causes)
        states = live.step.inputs[len(graph.inputs) :]
        ones = dict.fromkeys(offline.names, 1)
        size = sum(dims.hint(dims.substitute(x.size, ones)) * x.dtype.itemsize for x in states)
        return Report(path, self._source, timing, causes, size, verdict)

    def _verify_whole(self, written: Model, tolerance: float) -> None:
        """With the front too, whose random numbers are made the same on both sides."""
        _, whole = _real(seeded(self._unbound), self._catalogue)
        expected = Interpreter(whole).run([self._example[name] for name in whole.inputs])
        stream = verify.stream_of(write_model(seeded(written)))
        verify.gap(whole, verify.whole(stream, [stream.feed(self._example)]), expected, tolerance)


def _real(model: Model, catalogue: Catalogue) -> tuple[Graph, Graph]:
    """The bound graph with its defaults as weights, and the same with complex values as pairs."""
    bound = bound_quietly(model, catalogue)
    bound = prune(replace(bound, inputs=bound.required))
    return bound, split_complex(bound, portable=True)


def _admitted(graph: Graph, inputs: Mapping[str, Any]) -> dict[str, Any]:
    if set(inputs) != set(graph.inputs):
        raise InvalidArgument(f"the example has {list(inputs)}, and the model takes {list(graph.inputs)}")
    feeds = {name: Port(name, graph.specs.get(name)).admitted(inputs[name]) for name in graph.inputs}
    return {name: as_pairs(x) if hasattr(x, "dtype") else x for name, x in feeds.items()}


def _made_up(graph: Graph, time: Mapping[str, int]) -> dict[str, Any]:
    """Inputs on which the front runs. A lone integer that is named as a length is that of the sequence."""
    head = Interpreter(prune(replace(graph, outputs=tuple(time))))

    def run(feeds: dict[str, Any]) -> None:
        longest = max((size for x in feeds.values() for size in getattr(x, "shape", ())), default=1)
        for name, x in feeds.items():
            is_integer = (dtype := dtype_of(graph.specs.get(name))) is not None and dtypes.is_integer(dtype)
            if is_integer and x.size == 1 and "len" in name.lower():
                feeds[name] = x * longest
        head.run([feeds[name] for name in graph.inputs])

    return first_that_runs(graph, run)[0]
