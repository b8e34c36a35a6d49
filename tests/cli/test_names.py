"""Text in a model cannot add a line to what any command prints."""

import onnx
import pytest

FORGED = "\nFORGED\r\x1b[2K\u2028"
GRAPH = """g (float[1,n] x, float[1,1] h) => (float[1,n] y, float[1,1] h_out) {{
    [first] m = ReduceMean(x)  [second] h_out = Add(m, h)  [third] y = {operator}(x) }}"""
COMMANDS = [
    ["inspect"],
    ["inspect", "--no-run"],
    ["run", "--random"],
    ["run"],
    ["bench", "--seconds", 0.01],
    ["check"],
    ["portable", "-o", "portable.onnx"],
    pytest.param(["build", "-o", "built"], marks=pytest.mark.slow),
]


@pytest.mark.parametrize("operator", ["Mish", "com.acme.Unknown"])
@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: " ".join(map(str, command[:2])))
def test_no_name_starts_a_line(argand_command, model_file, command, operator):
    model = onnx.load(path := model_file(GRAPH.format(operator=operator), **{FORGED: FORGED}))
    model.producer_name = model.producer_version = model.graph.name = FORGED
    for value in (*model.graph.input, *model.graph.output):
        value.name = FORGED + value.name
        for axis in value.type.tensor_type.shape.dim:
            if axis.dim_param:
                axis.dim_param += FORGED
    for node in model.graph.node:
        node.name += FORGED
        node.input[:], node.output[:] = (
            [FORGED + name for name in names] for names in (node.input, node.output)
        )
        if node.domain:
            node.op_type += FORGED
            node.domain = model.opset_import[1].domain = node.domain + FORGED
    onnx.save(model, path)
    outcome = argand_command(command[0], path, *command[1:])
    said = outcome.out + outcome.err
    assert "TRACEBACK" not in said and "\x1b" not in said
    assert not [line for line in said.splitlines() if line.lstrip().startswith("FORGED")], said
