"""Ways to damage a model. Each changes a `ModelProto` in place, and says what it did."""

import json
import random

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

INTEGERS = [
    0,
    1,
    -1,
    2,
    -2,
    3,
    7,
    33,
    -100,
    1000,
    2**16,
    2**31 - 1,
    2**31,
    -(2**31),
    2**40,
    2**63 - 1,
    -(2**63),
]
FLOATS = [0.0, -0.0, -1.0, 0.5, 1e-30, 1e9, -3e38, float("inf"), float("nan")]
TEXTS = ["", "x", "SAME_UPPER", "reflect", "...,...->", '"); %0 = {x}\n*/', "\0", "é" * 300, "(a*)*["]
JSON = [None, True, -1, 2**70, 1e400, "", "x", [], {}, [[]], {"": None}]
OPERATORS = sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain})


class NothingToDamage(Exception):
    pass


def pick(rng, items):
    if not (items := list(items)):
        raise NothingToDamage
    return rng.choice(items)


def bodies(model):
    """Every graph and function."""
    found = [model.graph, *model.functions]
    for body in found:
        found += [each.g for node in body.node for each in node.attribute if each.HasField("g")]
    return found


def graphs(model):
    return [body for body in bodies(model) if isinstance(body, onnx.GraphProto)]


def some_node(model, rng, suits=lambda node: True):
    """A node and the body that holds it. Rare operators are as likely as common ones."""
    placed = [(node, body) for body in bodies(model) for node in body.node if suits(node)]
    op = pick(rng, sorted({node.op_type for node, _ in placed}))
    return pick(rng, (each for each in placed if each[0].op_type == op))


def label(node):
    return f"{node.op_type} {node.name or list(node.output)}"


def other_number(rng, number):
    if isinstance(number, float):
        return rng.choice([*FLOATS, -number, 2 * number])
    near = [each for each in (number - 1, number + 1, 2 * number, -number) if abs(each) < 2**63]
    return rng.choice(near if rng.random() < 0.5 else INTEGERS)


def other_value(rng, value):
    if isinstance(value, bytes):
        return rng.choice(TEXTS).encode()
    if isinstance(value, int | float):
        return other_number(rng, value)
    if not isinstance(value, list) or not value or not isinstance(value[0], int | float | bytes):
        return rng.choice(INTEGERS)
    at = rng.randrange(len(value))
    changed = [*value[:at], other_value(rng, value[at]), *value[at + 1 :]]
    return rng.choice([changed, changed, changed, value[1:] or changed, value + value[:1], value[::-1]])


def attribute_value(model, rng):
    node, _ = some_node(model, rng, lambda node: node.attribute and node.op_type != "Constant")
    attribute = pick(rng, node.attribute)
    old = None if attribute.ref_attr_name else helper.get_attribute_value(attribute)
    new = other_value(rng, old)
    attribute.CopyFrom(helper.make_attribute(attribute.name, new))
    return f"{label(node)}: {attribute.name} = {new!r:.80}"


def attribute_added(model, rng):
    """One that the schema has, and that the node left to its default."""
    node, _ = some_node(model, rng, lambda node: onnx.defs.has(node.op_type, node.domain))
    known = onnx.defs.get_schema(node.op_type, node.domain).attributes
    name = pick(rng, sorted(known.keys() - {each.name for each in node.attribute}))
    seeds = {"INT": 1, "FLOAT": 1.0, "STRING": b"", "INTS": [1] * rng.randint(1, 4), "FLOATS": [1.0]}
    value = other_value(rng, seeds.get(known[name].type.name))
    node.attribute.append(helper.make_attribute(name, value))
    return f"{label(node)}: gains {name} = {value!r:.80}"


def attribute_form(model, rng):
    node, _ = some_node(model, rng, lambda node: node.attribute)
    attribute = pick(rng, node.attribute)
    how = rng.choice(["type", "type", "removed", "repeated", "reference"])
    said = f"{label(node)}: {attribute.name}, {how}"
    if how == "type":
        attribute.type = rng.choice(AttributeProto.AttributeType.values())
    elif how == "removed":
        node.attribute.remove(attribute)
    elif how == "repeated":
        node.attribute.append(attribute)
    else:
        attribute.ref_attr_name = attribute.name
    return said


def some_constant(model, rng):
    """By the operator that reads it, so that shapes and axes are chosen as often as weights."""
    tensors = {tensor.name: tensor for graph in graphs(model) for tensor in graph.initializer}
    nodes = (node for body in bodies(model) for node in body.node if node.op_type == "Constant")
    tensors |= {
        name: each.t
        for node in nodes
        for each in node.attribute
        if each.HasField("t")
        for name in node.output
    }
    node, _ = some_node(model, rng, lambda node: not tensors.keys().isdisjoint(node.input))
    name = pick(rng, (name for name in node.input if name in tensors))
    return tensors[name], f"{label(node)}, input {list(node.input).index(name)}"


def constant_value(model, rng):
    tensor, said = some_constant(model, rng)
    array = numpy_helper.to_array(tensor).copy()
    if not array.size or array.dtype == object:
        raise NothingToDamage
    at = rng.randrange(array.size)
    number = other_number(rng, (int if array.dtype.kind in "iub" else float)(array.flat[at].real))
    with np.errstate(all="ignore"):
        array.flat[at] = np.array(number).astype(array.dtype)
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return f"{said}: element {at} = {number}"


def constant_shape(model, rng):
    tensor, said = some_constant(model, rng)
    x = numpy_helper.to_array(tensor)
    row = np.atleast_1d(x)
    changed = rng.choice(
        [x[None], x.ravel(), x.T, row[1:], row[..., :0], row[..., :1], np.concatenate([row, row])]
    )
    if x.dtype != object and rng.random() < 0.25:
        with np.errstate(all="ignore"):
            changed = x.real.astype(rng.choice(["f2", "f4", "f8", "i4", "i8", "u1", "?", "c8"]))
    tensor.CopyFrom(numpy_helper.from_array(changed, tensor.name))
    return f"{said}: {changed.dtype}{list(changed.shape)}"


def constant_header(model, rng):
    tensor, said = some_constant(model, rng)
    how = rng.choice(["dims", "type", "data", "location"])
    if how == "dims":
        tensor.dims[:] = other_value(rng, list(tensor.dims) or [1])
    elif how == "type":
        tensor.data_type = rng.randrange(-1, 31)
    elif how == "data":
        tensor.raw_data = tensor.raw_data[:-1]
    else:
        tensor.data_location = tensor.EXTERNAL
    return f"{said}: its {how}"


def wiring(model, rng):
    node, body = some_node(model, rng)
    names = [name for each in body.node for name in (*each.input, *each.output)]
    at = names.index(pick(rng, filter(None, node.output)))
    # Earlier names keep the graph free of cycles, and so reach further into the runtime.
    name = rng.choice(
        [pick(rng, names[max(at - 20, 0) : at] or names)] * 6 + [pick(rng, names), "", "nothing"]
    )
    side = node.input if rng.random() < 0.8 else node.output
    how = (
        rng.choice(["replaced", "replaced", "replaced", "added", "dropped", "reversed"]) if side else "added"
    )
    if how == "replaced":
        side[rng.randrange(len(side))] = name
    else:
        side[:] = {"added": [*side, name], "dropped": side[:-1], "reversed": side[::-1]}[how]
    return f"{label(node)}: {list(node.input)} -> {list(node.output)}"


def node_itself(model, rng):
    node, body = some_node(model, rng)
    said, how = label(node), rng.choice(["operator"] * 4 + ["domain", "name", "removed", "repeated"])
    if how == "operator":
        node.op_type = rng.choice([*OPERATORS, *(function.name for function in model.functions)])
        del node.attribute[:]
    elif how == "domain":
        node.domain = rng.choice(["", "ai.onnx.ml", "com.microsoft", "ai.argand", "x"])
    elif how == "name":
        node.name = rng.choice(TEXTS)
    elif how == "removed":
        body.node.remove(node)
    else:
        body.node.append(node)
    return f"{said}: {how} ({node.op_type})"


def declaration(model, rng):
    graph = pick(rng, graphs(model))
    values = pick(rng, filter(None, [graph.input, graph.output, graph.value_info]))
    value = pick(rng, values)
    said, how = (
        repr(value.name),
        rng.choice(["dtype", "size", "rank", "kind", "untyped", "removed", "repeated"]),
    )
    tensor = value.type.tensor_type
    if how == "dtype":
        tensor.elem_type = rng.randrange(-1, 31)
    elif how == "size":
        pick(rng, tensor.shape.dim).dim_value = rng.choice(INTEGERS)
    elif how == "rank":
        tensor.shape.dim.add(dim_param=rng.choice(TEXTS))
    elif how == "kind":
        getattr(value.type, rng.choice(["sequence_type", "map_type", "optional_type"])).SetInParent()
    elif how == "untyped":
        value.ClearField("type")
    elif how == "removed":
        values.remove(value)
    else:
        values.append(value)
    return f"the declaration of {said}: {how}"


def version(model, rng):
    entry = pick(rng, pick(rng, [model, model, *model.functions]).opset_import)
    entry.version = rng.choice([*range(31), -1, 2**31, 2**63 - 1])
    return f"opset {entry.domain!r} = {entry.version}"


def metadata(model, rng):
    if not model.metadata_props:
        model.metadata_props.add(key=rng.choice(["argand.signature", "sample_rate"]), value="{}")
    entry = pick(rng, model.metadata_props)
    try:
        text = json.dumps(other_json(rng, json.loads(entry.value)))
    except (ValueError, RecursionError):
        text = rng.choice(TEXTS)
    entry.value = rng.choice([text] * 8 + [text[: len(text) // 2], "[" * 100_000, "9" * 5000])
    return f"metadata {entry.key!r} = {entry.value:.300}"


def other_json(rng, value):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.15:
        return rng.choice(JSON)
    key = pick(rng, value if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.15:
        del value[key]
    else:
        value[key] = other_json(rng, value[key])
    return value


def raw_bytes(contents, rng):
    """Weights fill most of a file, so this aims at its two ends, where the nodes and declarations lie."""
    at = (
        int(len(contents) * rng.random() ** 3)
        if rng.random() < 0.7
        else -rng.randint(1, min(len(contents), 2000))
    )
    at %= len(contents)
    replacement = rng.choice([bytes([contents[at] ^ 1 << rng.randrange(8)])] * 5 + [rng.randbytes(1), b""])
    end = len(contents) if rng.random() < 0.05 else at + 1
    return contents[:at] + replacement + contents[end:], f"bytes {at} to {end} = {replacement!r}"


KINDS = {
    attribute_value: 4,
    attribute_added: 3,
    attribute_form: 1,
    constant_value: 5,
    constant_shape: 3,
    constant_header: 1,
    wiring: 4,
    node_itself: 2,
    declaration: 2,
    version: 1,
    metadata: 1,
    raw_bytes: 3,
}
"""Each kind of damage, with how often it is chosen."""


def damaged(contents, rng: random.Random):
    """A model's bytes with one fault or two, and what those are."""
    faults, count = [], rng.choice([1, 1, 1, 2])
    model = onnx.ModelProto.FromString(contents)
    while len(faults) < count:
        (kind,) = rng.choices(list(KINDS), KINDS.values())
        if kind is raw_bytes:
            contents, fault = raw_bytes(model.SerializeToString(), rng)
            return contents, [*faults, fault]
        try:
            faults.append(kind(model, rng))
        except NothingToDamage:
            continue
        except (ValueError, TypeError, KeyError):  # The first fault may leave nothing sound to work on.
            if not faults:
                raise
            break
    return model.SerializeToString(), faults
