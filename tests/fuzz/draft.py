"""A graph that grows a node at a time, and knows what each of its tensors holds in a few runs.

Each node is run on the interpreter as it is added, so the graph is valid and its results are known. Data are
small multiples of a quarter, whose sums and products are exact in any order: most results must match to the
bit. Where a node rounds, the error is bounded and carried forward, and a node that magnifies it is refused.
"""

import contextlib
import itertools
import math
import random
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper

from argand.interpret import Interpreter
from argand.model import bind, read_model
from argand.ops.catalogue import Catalogue
from argand.types.errors import ArgandError

F32, F64, F16, BF16 = map(np.dtype, (np.float32, np.float64, np.float16, ml_dtypes.bfloat16))
I64, I32, BOOL = map(np.dtype, (np.int64, np.int32, bool))
FLOATS = (F32, F64, F16, BF16)
INTEGERS = tuple(np.dtype(f"{kind}{size}") for size in (1, 2, 4, 8) for kind in "iu")

SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 65, 130)

_EXACT_BELOW = {F32: 256, F64: 256, F16: 16, BF16: 8}
"""Up to here a dtype holds every sixteenth, so a result that is a multiple of a quarter was not rounded."""

_CATALOGUE = Catalogue()


class Unfit(Exception):
    """The node that was tried is invalid, too large, or too ill-conditioned to compare."""


def need(condition):
    if not condition:
        raise Unfit


@dataclass(eq=False)
class Tensor:
    name: str
    arrays: list
    """One for each run."""
    error: float = 0.0
    """How far a correct implementation may stray from them."""

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def shape(self):
        """Each size is a number, or if it varies, a tuple with one for each run."""
        return [each[0] if len(set(each)) == 1 else each for each in zip(*(x.shape for x in self.arrays))]

    @property
    def is_finite(self):
        return all(np.isfinite(wide(x)).all() for x in self.arrays)


def wide(array):
    return array.astype(F64)


def least(size):
    return min(size) if isinstance(size, tuple) else size


def _peak(arrays):
    return max((np.abs(x[np.isfinite(x)]).max(initial=0) for x in map(wide, arrays)), default=0)


def bound(model):
    return bind(read_model(model), _CATALOGUE).graph


@contextlib.contextmanager
def unfit_if_refused():
    try:
        yield
    except ArgandError as error:
        raise Unfit from error


def runner(model):
    """The model on the interpreter, as a function of a list of arrays."""
    with unfit_if_refused():
        return unfit_if_refused()(Interpreter(bound(model)).run)


class Draft:
    most_elements = 30_000
    opsets = (("", 21),)

    def __init__(self, seed, dynamic, special):
        """`special` puts NaN and infinities among the inputs."""
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.dynamic, self.special, self.runs = dynamic, special, 3 if dynamic else 2
        self.nodes, self.inputs, self.constants, self.tensors = [], [], [], []
        self.known = {}
        self.in_loop = False
        self._names = (f"t{number}" for number in itertools.count())

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def between(self, low, high):
        need(low <= high)
        return self.random.randint(low, high)

    def size(self, most=130, fewest=0, fixed=False):
        choices = [size for size in SIZES if fewest <= size <= most] or [fewest]
        if fixed or not self.dynamic or self.chance(0.5):
            return 0 if not fewest and self.chance(0.02) else self.pick(*choices)
        # Sizes of 0 and 1 leave little work to check, so they are rare.
        usual = [size for size in choices if size > 1] or choices
        last = self.pick(fewest, max(fewest, 1)) if self.chance(0.1) else self.pick(*usual)
        sizes = (self.pick(*usual), self.pick(*usual), last)
        return sizes if len(set(sizes)) > 1 else last

    def shape(self, rank):
        sizes = [self.size((130, 130, 33, 12, 5, 4)[min(place + rank // 2, 5)]) for place in range(rank)]
        return self.random.sample(sizes, rank)

    def in_each_run(self, shape):
        return [tuple(n[run] if isinstance(n, tuple) else n for n in shape) for run in range(self.runs)]

    def named(self, arrays, error=0.0):
        tensor = Tensor(next(self._names), arrays, error)
        self.known[tensor.name] = tensor
        return tensor

    def constant(self, contents, dtype=I64):
        array = np.asarray(contents, dtype)
        self.constants.append(tensor := self.named([array] * self.runs))
        return tensor

    def fed(self, arrays):
        self.inputs.append(tensor := self.named(list(map(np.asarray, arrays))))
        return tensor

    def operand(self, shape, dtype, constant=None, values=None, finite=False):
        """A new input or constant. `values` gives the contents for a run and a shape."""
        shapes = self.in_each_run(shape)
        need(all(math.prod(each) <= self.most_elements for each in shapes))
        constant = len(set(shapes)) == 1 and (self.chance(0.5) if constant is None else constant)
        special = self.special and not (constant or finite) and dtype in FLOATS
        values = values or (lambda run, shape: self._data(shape, dtype, special))
        if constant:
            return self.constant(values(None, shapes[0]), dtype)
        return self.fed([np.asarray(values(run, each)).astype(dtype) for run, each in enumerate(shapes)])

    def among(self, choices, shape, dtype, constant=None):
        return self.operand(shape, dtype, constant, lambda run, shape: self.numbers.choice(choices, shape))

    def indices(self, shape, size, negative=True):
        """Positions on an axis of this size."""
        need(least(size) > 0)

        def values(run, shape):
            stop = size[run] if run is not None and isinstance(size, tuple) else least(size)
            return self.numbers.integers(-stop * negative, stop, shape)

        return self.operand(shape, I64, values=values)

    def _data(self, shape, dtype, special):
        if dtype == BOOL:
            return self.numbers.random(shape) < 0.5
        if dtype in INTEGERS:
            whole = np.iinfo(dtype)
            low, high = (whole.min, whole.max) if dtype.itemsize == 1 else (max(whole.min, -9), 9)
            return self.numbers.integers(low, high, shape, dtype, endpoint=True)
        data = np.array(self.numbers.integers(-4, 5, shape) / self.pick(1, 1, 2))
        for _ in range(self.between(0, 3) if special and data.size else 0):
            data.flat[self.between(0, data.size - 1)] = self.pick(np.nan, np.inf, -np.inf)
        return data

    def add(self, op, *inputs, outputs=1, rounds=0, sharp=False, inherited=0.0, **attributes):
        """Add a node, and give its result or results.

        `rounds` is its own error in ulps, if it rounds exact data. A `sharp` one is not continuous, and so
        takes only exact data. `inherited` is the error of what its subgraphs give.
        """
        names = [next(self._names) for _ in range(outputs)]
        node = helper.make_node(op, [x.name if x else "" for x in inputs], names, **attributes)
        reads = self.read_by(node)
        need(not (sharp and any(x.error for x in reads)))
        tensors = self._results(node, reads, rounds, inherited)
        self.nodes.append(node)
        self.tensors += tensors
        self.known.update(zip(names, tensors))
        return tensors[0] if outputs == 1 else tensors

    def read_by(self, node):
        return [self.known[name] for name in dict.fromkeys(_reads(node))]

    def _results(self, node, reads, rounds, inherited):
        exact, run = not any(x.error for x in reads), self._runner(node, reads)
        results = [run([x.arrays[at] for x in reads]) for at in range(self.runs)]
        tensors = [Tensor(name, list(arrays)) for name, arrays in zip(node.output, zip(*results))]
        shaken = [] if exact else [run([self._shaken(x, at) for x in reads]) for at in range(self.runs)]
        for place, y in enumerate(tensors):
            need(self._has_room_for(y.arrays))
            if y.dtype in FLOATS:
                y.error = max(_error(y, reads, rounds, [each[place] for each in shaken]), inherited)
            need(exact or y.dtype in FLOATS)
            need(not (self.in_loop and y.error))
        return tensors

    def _has_room_for(self, arrays):
        return all(x.size <= self.most_elements and x.ndim == arrays[0].ndim <= 6 for x in arrays)

    def _runner(self, node, reads):
        return runner(self.model([node], [_declared(x, shaped=False) for x in reads], node.output))

    def _shaken(self, tensor, run):
        x = tensor.arrays[run]
        if not tensor.error:
            return x
        noise = self.numbers.uniform(0.5, 1, x.shape) * self.numbers.choice([-1, 1], x.shape)
        return np.asarray(wide(x) + tensor.error * noise).astype(x.dtype)

    @contextlib.contextmanager
    def subgraph(self, loop=False):
        """Gives a function of the inputs and outputs, which makes a graph of the nodes added so far."""
        outer = self.nodes, self.tensors, self.in_loop
        self.nodes, self.tensors, self.in_loop = [], list(self.tensors), self.in_loop or loop

        def finish(inputs, outputs):
            outputs = [self.add("Identity", y) for y in outputs]
            ports = ([_declared(x, shaped=False) for x in side] for side in (inputs, outputs))
            return helper.make_graph(self.nodes, "body", *ports)

        try:
            yield finish
        finally:
            self.nodes, self.tensors, self.in_loop = outer

    def finished(self):
        """The model, its inputs and its outputs: all that no node reads, and now and then another."""
        read = {name for node in self.nodes for name in _reads(node)}
        made = [self.known[name] for node in self.nodes for name in node.output]
        outputs = [y for y in made if y.name not in read or self.chance(0.08)]
        return *self.closed(self.nodes, outputs), outputs

    def closed(self, nodes, outputs, fed=None):
        """A model of some nodes, and its inputs: those of `fed` that they read, or else of the draft's."""
        read = {name for node in nodes for name in _reads(node)}
        inputs = [x for x in (self.inputs if fed is None else fed) if x.name in read]
        weights = [numpy_helper.from_array(x.arrays[0], x.name) for x in self.constants if x.name in read]
        return self.model(nodes, list(map(_declared, inputs)), [y.name for y in outputs], weights), inputs

    def model(self, nodes, inputs, outputs, weights=()):
        untyped = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(nodes, "random", inputs, untyped, weights)
        opsets = list(itertools.starmap(helper.make_opsetid, self.opsets))
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def as_text(model):
    """The model, less the contents of its weights."""
    weights = (numpy_helper.to_array(x) for x in model.graph.initializer)
    listed = [
        f"{x.name} = {y.tolist() if y.size <= 8 else f'{y.dtype}{list(y.shape)}'}"
        for x, y in zip(model.graph.initializer, weights)
    ]
    bare = helper.make_graph(model.graph.node, "random", model.graph.input, model.graph.output)
    return f"{onnx.printer.to_text(bare)}\n{', '.join(listed)}"


def _error(y, reads, rounds, shaken):
    peak, values = _peak(y.arrays), list(map(wide, y.arrays))
    need(peak <= 10_000)
    quarters = all(np.array_equal(4 * x, np.rint(4 * x), equal_nan=True) for x in values)
    if quarters and peak <= _EXACT_BELOW[y.dtype] and not rounds and not shaken:
        return 0.0
    moved = max(x.error for x in reads)
    for x, other in zip(values, map(wide, shaken)):
        finite = np.isfinite(x)
        need(np.array_equal(x[~finite], other[~finite], equal_nan=True) and np.isfinite(other[finite]).all())
        moved = max(moved, np.abs(x[finite] - other[finite]).max(initial=0))
    epsilon = float(ml_dtypes.finfo(y.dtype).eps)
    # Halves are computed as float32, and rounded once.
    own = epsilon + rounds * min(epsilon, float(np.finfo(F32).eps))
    error = moved + own * max(peak, 1, _peak(a for x in reads if x.dtype in FLOATS for a in x.arrays))
    need(error <= max(6 * epsilon, 5e-5) * max(peak, 1))
    return error


def _reads(node):
    """The names that a node takes from outside, with those that its subgraphs do."""
    yield from filter(None, node.input)
    for graph in (each.g for each in node.attribute if each.HasField("g")):
        own = {x.name for x in graph.input} | {name for inner in graph.node for name in inner.output}
        yield from (name for inner in graph.node for name in _reads(inner) if name not in own)


def _declared(tensor, shaped=True):
    shape = [n if isinstance(n, int) else "n" + "_".join(map(str, n)) for n in tensor.shape]
    code = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_value_info(tensor.name, code, shape if shaped else None)
