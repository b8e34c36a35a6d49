"""A draft at real sizes, which knows the truth of each tensor, element by element."""

import math
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper

from tests.fuzz.draft import BOOL, FLOATS, INTEGERS, Draft, Tensor, Unfit, bound, need, unfit_if_refused
from tests.fuzz.numerics import signals
from tests.fuzz.numerics.bounds import truths_of
from tests.fuzz.numerics.truth import Formula, exactly, typed

MICROSOFT = "com.microsoft"

BUDGETS = {10_000: 680, 150_000: 250, 1_000_000: 68, 10_000_000: 2}
"""About how many elements a graph's tensors have, and how many graphs in a thousand have that."""

_OPSETS = (9, 10, 11, 12, 13, 13, 14, 16, 17, 17, 18, 19, 20, 20, 21, 21, 22, 23, 23, 24, 24, 25, 26)

_LARGEST = 1e12
"""Squares of this, and their sums, stay within float32."""


@dataclass(eq=False)
class Known(Tensor):
    truths: list = field(default_factory=list)
    """One for each run. `arrays` are these, rounded to the dtype."""
    is_readable: bool = True
    """Whether all of it is known well enough for a further node."""


class WideDraft(Draft):
    """With open sizes it has four runs: two for fixed plans, one to make an open plan, and one to try it."""

    def __init__(self, seed, dynamic, budget=None):
        super().__init__(seed, dynamic, special=False)
        self.budget = budget or self.random.choices(list(BUDGETS), BUDGETS.values())[0]
        self.most_elements = max(2 * self.budget, Draft.most_elements)
        self.dynamic = dynamic and self.budget < max(BUDGETS)
        self.runs = 4 if self.dynamic else 1 if self.budget >= 1_000_000 else 2
        self.opset, self.deterministic = self.pick(*_OPSETS), self.chance(0.25)
        self.formulas = []
        """Those of all its nodes but branches and loops, whose own nodes are here."""

    @property
    def opsets(self):
        return ("", self.opset), (MICROSOFT, 1)

    def size(self, most=130, fewest=0, fixed=False):
        size = super().size(most, fewest, fixed)
        return (super().size(most, max(fewest, 1), fixed=True), *size) if isinstance(size, tuple) else size

    def up_to(self, most, fewest=1):
        """A number, as likely in one octave as in another, and often at or beside a multiple of 16."""
        number = round(math.exp(self.random.uniform(math.log(fewest), math.log(max(most, fewest)))))
        if number > 16 and self.chance(0.5):
            number = number // 16 * 16 + self.pick(-1, 0, 0, 0, 1)
        return max(number, fewest)

    def filling(self, each, fewest=0, power=1):
        """A size, perhaps open, that about fills the budget if `power` of it multiplies `each`."""
        most, least = int((self.budget / each) ** (1 / power)), max(fewest, 1)
        large = self.up_to(
            most, least if self.budget == min(BUDGETS) else max(least, int(most / 3 ** (1 / power)))
        )
        if not self.dynamic or self.chance(0.15):
            return large
        sizes = [self.up_to(max(large, least + 8), max(least, 2)) for _ in range(self.runs)]
        sizes[self.pick(0, 1, 2, 2, 2, 3, 3)] = large
        if self.chance(0.3):
            sizes[self.pick(0, 1, 2, 3, 3, 3)] = self.pick(fewest, least)
        return tuple(sizes) if len(set(sizes)) > 1 else large

    def named(self, arrays, error=0.0):
        truths = {id(array): exactly(array) for array in arrays}
        tensor = Known(next(self._names), arrays, truths=[truths[id(array)] for array in arrays])
        self.known[tensor.name] = tensor
        return tensor

    def signal(self, shape, dtype, kinds=signals.ANY, constant=False, gain=1.0):
        """A new operand. Each run has its own kind of data, so that silence follows noise."""
        return self.operand(
            shape, dtype, constant, lambda run, shape: gain * self.pick(*kinds)(self.numbers, shape)
        )

    def _data(self, shape, dtype, special):
        if dtype == BOOL:
            return self.pick(signals.mask, signals.noise)(self.numbers, shape) > 0
        if dtype in INTEGERS:
            return signals.integers(self.numbers, shape, dtype)
        return self.pick(*signals.ANY)(self.numbers, shape)

    def add(self, op, *inputs, **options):
        """The node is written for the draft's opset, where later inputs may still be attributes."""
        if "domain" in options:
            return super().add(op, *inputs, **options)
        need(onnx.defs.has(op, self.opset))
        then, now = onnx.defs.get_schema(op, self.opset), onnx.defs.get_schema(op)
        for x, formal in zip(inputs[len(then.inputs) :], now.inputs[len(then.inputs) :]):
            name = {"constant_value": "value", "K": "k"}.get(formal.name, formal.name)
            if x and not (name == "steps" and (x.arrays[0] == 1).all()):
                need(name in then.attributes and x in self.constants and x.arrays[0].size)
                is_list = then.attributes[name].type == onnx.defs.OpSchema.AttrType.INTS
                options[name] = x.arrays[0].tolist() if is_list else x.arrays[0].item()
        for name in now.attributes.keys() - then.attributes.keys():
            default = now.attributes[name].default_value
            if default.name and options.get(name) == helper.get_attribute_value(default):
                del options[name]
        return super().add(op, *inputs[: then.max_input], **options)

    def _results(self, node, reads, rounds, inherited):
        """`inherited` gives the truths of a run, for a node that has subgraphs."""
        need(all(x.is_readable for x in reads))
        dtypes = self._dtypes(node, reads)
        formula = Formula(self, node, dtypes)
        results = []
        for run in range(self.runs):
            xs = [self.known[name].truths[run] if name else None for name in node.input]
            results.append(inherited(run) if inherited else truths_of(formula, xs))
            need(self._has_room_for([y.value for y in results[-1][:1]]))
        carries = any(x.error for x in reads)
        tensors = [_known(*each, carries) for each in zip(node.output, dtypes, zip(*results))]
        need(all(self._has_room_for(y.arrays) for y in tensors))
        self.formulas += [] if inherited else [formula]
        return tensors

    def _dtypes(self, node, reads):
        """Those of the node's results, if ONNX's schema allows it too, which is stricter than Argand."""
        inputs = typed({x.name: x.dtype for x in reads})
        model = self.model([node], inputs, node.output)
        if node.domain:
            with unfit_if_refused():
                specs = bound(model).specs
            return [specs[name].dtype or reads[0].dtype for name in node.output]
        schema, types = onnx.defs.get_schema(node.op_type, self.opset), {x.name: x.type for x in inputs}
        try:
            types = onnx.shape_inference.infer_node_outputs(
                schema, node, types, opset_imports=model.opset_import
            )
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise Unfit from error
        # An operator that is defined by a function's body may infer nothing.
        codes = (types[name].tensor_type.elem_type if name in types else 0 for name in node.output)
        return [helper.tensor_dtype_to_np_dtype(code) if code else reads[0].dtype for code in codes]


def _known(name, dtype, truths, carries):
    """A result is refused if it is huge, or if it has so magnified earlier errors that little is judged."""
    is_readable, worst = True, 0.0
    for y in truths:
        error = 0.0 if y.is_exact else float(np.max(y.error))
        worst = max(worst, error)
        if dtype in FLOATS:
            is_readable &= math.isfinite(error) and not np.isnan(y.value).any()
            judged = np.isfinite(y.value) & np.isfinite(y.error)
            sizes = np.abs(y.value, where=judged, out=np.zeros(y.value.shape))
            need(sizes.max(initial=0) < _LARGEST)
            slack = np.sum(np.broadcast_to(y.error, sizes.shape), where=judged) if carries and error else 0
            need(slack <= 0.02 * sizes.sum() + 1e-3 * sizes.size)
    with np.errstate(over="ignore"):
        return Known(
            name, [np.asarray(y.value).astype(dtype) for y in truths], worst, list(truths), is_readable
        )
