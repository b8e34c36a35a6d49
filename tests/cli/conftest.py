import sys
from dataclasses import dataclass

import onnx
import pytest

from argand.cli.app import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def succeeded(self):
        assert self.status == 0, self.err
        return self.out

    def failed(self):
        """The message of an error that was foreseen."""
        assert self.status == 1, self.out + self.err
        assert self.err.count("error: ") == 1
        assert "TRACEBACK" not in self.err
        return self.err


@pytest.fixture
def argand_command(tmp_path, monkeypatch, capsys):
    """Runs `argand ARGUMENTS...` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ARGAND_TRACEBACK", raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return Outcome(stop.value.code, *capsys.readouterr())

    return command


@pytest.fixture
def model_file(tmp_path):
    """Saves a graph in ONNX's text form as model.onnx."""

    def save(graph, **metadata):
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "com.acme": 1]>\n{graph}')
        onnx.helper.set_model_props(model, metadata)
        onnx.save(model, tmp_path / "model.onnx")
        return "model.onnx"

    return save
