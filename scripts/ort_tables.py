"""Write src/argand/deploy/releases.json: what each release of ONNX Runtime takes, as the release itself says.

    python -m scripts.ort_tables

Each wheel is installed under ~/.cache/argand-ort-releases. 1.14 needs Python 3.10, which micromamba fetches.
Limits and quirks come from loading and running small models. Kernels come from the wheel's own registry, and
for the wheels that list none, from trying each kernel of the next release.
"""

import itertools
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import onnx
from onnx import AttributeProto, TensorProto, helper

from scripts.ort_quirks import quirks
from scripts.real_ort import RealOrt

# The last patch of each series.
RELEASES = (
    *("1.14.1", "1.15.1", "1.16.3", "1.17.3", "1.18.1", "1.19.2", "1.20.1", "1.21.1", "1.22.1", "1.23.2"),
    *("1.24.4", "1.25.1", "1.26.0", "1.27.0", "1.28.0", "1.29.0", "1.30.0", "1.31.1", "1.32.0"),
)
TABLE = Path(__file__).parents[1] / "src" / "argand" / "deploy" / "releases.json"
CACHE = Path.home() / ".cache" / "argand-ort-releases"

_OPEN_ENDED = 2**31 - 1
_ATTRIBUTE_VALUES = {
    AttributeProto.INT: 1,
    AttributeProto.FLOAT: 1.0,
    AttributeProto.STRING: "",
    AttributeProto.INTS: [1],
    AttributeProto.FLOATS: [1.0],
    AttributeProto.STRINGS: [""],
}


def installed(release):
    series, python = int(release.split(".")[1]), Path(sys.executable)
    if series < 15:
        python = CACHE / "python-3.10" / "bin" / "python"
        if not python.exists():
            create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]
            subprocess.run([*create, python.parents[1], "python=3.10", "pip"], check=True)
    packages = {release: f"onnxruntime=={release}"}
    if series < 19:
        packages["numpy-1-python-3.10" if series < 15 else "numpy-1"] = "numpy<2"
    for folder, requirement in packages.items():
        if not (CACHE / folder).exists():
            install = [python, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
            subprocess.run([*install, CACHE / folder, requirement], check=True)
    return RealOrt(python, [CACHE / folder for folder in packages])


def limits(ort):
    def loads(ir=8, standard=13, ml=1):
        header = f'<ir_version: {ir}, opset_import: ["": {standard}, "ai.onnx.ml": {ml}]>'
        model = onnx.parser.parse_model(f"{header} g (float[1] x) => (float[1] y) {{ y = Sub(x, x) }}")
        return not ort.attempt(model).stage

    def last(setting, first):
        return next(version for version in itertools.count(first) if not loads(**{setting: version + 1}))

    return {"ir": last("ir", 8), "opsets": {"": last("standard", 13), "ai.onnx.ml": last("ml", 1)}}


def key_of(schema):
    return f"{schema['domain']}::{schema['name']}".removeprefix("::"), schema["since"]


def listed_kernels(registry):
    """For each operator and version, its kernels: each maps a type parameter to the types that it takes."""
    ranges = defaultdict(list)
    for domain, name, first, last, types in registry["kernels"]:
        ranges[domain, name].append((first, first if last == _OPEN_ENDED else last, types))
    return {
        key_of(schema): [
            _by_parameter(schema, types)
            for first, last, types in ranges[schema["domain"], schema["name"]]
            if first <= schema["since"] <= last
        ]
        for schema in registry["schemas"]
        if schema["domain"] != "com.ms.internal.nhwc"
    }


def _by_parameter(schema, types):
    """What both the kernel and the schema allow. A kernel may name a port in place of its type parameter."""
    ports = {name: parameter for name, parameter, _ in schema["inputs"] + schema["outputs"]}
    taken = {name if name in schema["types"] else ports.get(name): each for name, each in types.items()}
    return {name: {*allowed} & {*taken.get(name, allowed)} for name, allowed in schema["types"].items()}


def tried_kernels(ort, opsets, schemas, later):
    """Those of a `later` release's kernels that this one loads a node of."""
    found = {}
    for key, kernels in later.items():
        schema = schemas[key]
        if schema["since"] > opsets.get(schema["domain"], 1):
            continue
        kept = [_tried_kernel(ort, schema, kernel) for kernel in kernels if all(kernel.values())]
        anything = {name: _usual(types) for name, types in schema["types"].items()}
        error = _load_error(ort, schema, anything)
        if "No Op registered" not in error and "not a registered function/op" not in error:
            found[key] = kept
    return found


def _tried_kernel(ort, schema, kernel):
    usual = {name: _usual(types) for name, types in kernel.items()}

    def takes(types):
        # Any other error comes from the made-up attributes, and says nothing against the kernel.
        error = _load_error(ort, schema, types)
        return "Could not find an implementation" not in error and " is invalid." not in error

    return {name: {each for each in types if takes(usual | {name: each})} for name, types in kernel.items()}


def _usual(types):
    favourites = [f"tensor({name})" for name in ("float", "int64", "uint8", "int32")]
    return next((each for each in favourites if each in types), min(types))


def _load_error(ort, schema, types):
    """What the runtime says of a model of one node, whose values have these types and no shapes."""
    inputs, outputs = (
        [(f"{side}{at}", types.get(kind, kind), option) for at, (_, kind, option) in enumerate(schema[side])]
        for side in ("inputs", "outputs")
    )
    outputs = [port for at, port in enumerate(outputs) if at == 0 or port[2] != "Optional"]
    attributes = {
        name: _ATTRIBUTE_VALUES[kind]
        for name, (kind, required) in schema["attributes"].items()
        if required and kind in _ATTRIBUTE_VALUES
    }
    for name in {"to", "dtype"} & schema["attributes"].keys():
        attributes[name] = _type(outputs[0][1]).tensor_type.elem_type or TensorProto.FLOAT
    reads, makes = ([name for name, _, _ in side] for side in (inputs, outputs))
    node = helper.make_node(schema["name"], reads, makes, domain=schema["domain"], **attributes)
    values = ([helper.make_value_info(name, _type(kind)) for name, kind, _ in s] for s in (inputs, outputs))
    imports = [helper.make_opsetid(*item) for item in {"": 18, schema["domain"]: schema["since"]}.items()]
    model = helper.make_model(helper.make_graph([node], "g", *values), opset_imports=imports, ir_version=8)
    return ort.attempt(model, optimise=False).error


def _type(text):
    kind, _, inner = text.removesuffix(")").partition("(")
    if kind == "seq":
        return helper.make_sequence_type_proto(_type(inner))
    if kind == "optional":
        return helper.make_optional_type_proto(_type(inner))
    if kind == "map":
        key, _, value = inner.partition(",")
        return helper.make_map_type_proto(TensorProto.DataType.Value(key.upper()), _type(value.strip()))
    make = helper.make_sparse_tensor_type_proto if kind == "sparse_tensor" else helper.make_tensor_type_proto
    return make(TensorProto.DataType.Value((inner or kind).upper()), None)


def merged(kernels):
    """Kernels that differ in one parameter are as good as one."""
    result = []
    for kernel in sorted((k for k in kernels if all(k.values())), key=lambda k: [*map(sorted, k.values())]):
        for other in result:
            if len(differing := [name for name in kernel if kernel[name] != other[name]]) <= 1:
                other.update({name: other[name] | kernel[name] for name in differing})
                break
        else:
            result.append(dict(kernel))
    return result


def encoded(schema, kernels, sets):
    """`0 0 1 > 0 : 4 7 | 5 7`: each port's type parameter, then for each kernel each parameter's set."""
    sides = [[kind for _, kind, _ in schema[side]] for side in ("inputs", "outputs")]
    parameters = list(dict.fromkeys(sides[0] + sides[1]))

    def number(types):
        short = (each[7:-1] if each.startswith("tensor(") else each.replace(" ", "") for each in types)
        return str(sets.setdefault(" ".join(sorted(short)), len(sets)))

    ports = " > ".join(" ".join(str(parameters.index(kind)) for kind in side) for side in sides)
    options = (" ".join(number(k.get(kind, [kind])) for kind in parameters) for k in merged(kernels))
    return f"{ports} : {' | '.join(options)}".strip()


def survey():
    """For each release from the newest down: its facts, its schemas and its kernels."""
    schemas, kernels = {}, {}
    for release in reversed(RELEASES):
        with installed(release) as ort:
            assert ort.version == release, ort.version
            facts = limits(ort) | {"quirks": quirks(ort)}
            if registry := ort.ask("registry"):
                schemas = {key_of(schema): schema for schema in registry["schemas"]}
                kernels = listed_kernels(registry)
            else:
                kernels = tried_kernels(ort, facts["opsets"], schemas, kernels)
        print(release, facts, flush=True)
        yield release, facts, schemas, kernels


def main():
    releases, sets, operators = {}, {}, defaultdict(dict)
    surveyed = [*survey()][::-1]
    keys = sorted({key for *_, kernels in surveyed for key in kernels})
    for release, facts, schemas, kernels in surveyed:
        releases[release] = facts
        for key in keys:
            entry = encoded(schemas[key], kernels[key], sets) if key in kernels else None
            # An entry holds from its release until the next one listed.
            history = operators[key[0]].setdefault(key[1], {})
            if entry != next(reversed(history.values()), None):
                history[release] = entry
    sections = {"releases": releases, "types": dict(enumerate(sets)), "operators": dict(operators)}
    lines = (
        f'"{title}": {{\n'
        + ",\n".join(f'"{name}": {json.dumps(row, separators=",:")}' for name, row in rows.items())
        + "\n}"
        for title, rows in sections.items()
    )
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
