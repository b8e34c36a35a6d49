"""`argand.install()` changes its process for good, so each case has one of its own."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

from tests.session.models import ADD, parsed
from tests.support import assert_close

INSTALL = """
import warnings, argand
warnings.simplefilter("error", argand.engine.engine.CompilerWarning)
argand.install(), argand.install()
"""

WITHOUT_ORT = """
import importlib.machinery, importlib.metadata
finder = importlib.machinery.PathFinder
find_spec, listed = finder.find_spec, finder.find_distributions
finder.find_spec = lambda name, *rest: None if name == "onnxruntime" else find_spec(name, *rest)
finder.find_distributions = lambda context: [] if context.name == "onnxruntime" else listed(context)
"""

NO_NATIVE_ORT = """
import sys
files = [str(vars(module).get("__file__")) for name, module in sys.modules.items() if "onnxruntime" in name]
assert not [file for file in files if "pybind11" in file]
"""


def run(script, folder):
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, timeout=500
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result


@pytest.mark.parametrize("before", ["", WITHOUT_ORT], ids=["beside ORT", "without ORT"])
def test_the_usual_imports_give_argand(before, tmp_path):
    onnx.save(parsed(ADD), tmp_path / "m.onnx")
    script = """
import importlib.metadata, importlib.util
import onnxruntime as ort, onnxruntime.backend
from onnxruntime.capi import _pybind_state
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import EPFail, Fail, NoSuchFile, NotImplemented

assert ort.InferenceSession is InferenceSession is argand.InferenceSession
assert NoSuchFile is argand.NoSuchFile and NotImplemented is argand.Unsupported
assert importlib.util.find_spec("onnxruntime") and importlib.metadata.version("onnxruntime")
assert tuple(map(int, ort.__version__.split("."))) >= (1, 20)
assert argand.__version__ == importlib.metadata.version("argand")
assert ort.get_device() == _pybind_state.get_device()
assert "CPUExecutionProvider" in ort.get_available_providers()
ort.set_default_logger_severity(3), ort.disable_telemetry_events(), ort.preload_dlls(cuda=False)
print(ort.backend.run("m.onnx", [[[1, 1]], 0])[0].tolist())
"""
    assert json.loads(run(before + INSTALL + script + NO_NATIVE_ORT, tmp_path).stdout) == [[-2, -3]]


def test_installing_late_warns(tmp_path):
    script = (
        f"import onnxruntime\n{INSTALL}import onnxruntime\nassert onnxruntime.OrtValue is argand.OrtValue"
    )
    assert "imported before argand.install()" in run(script, tmp_path).stderr


def on_both(script, folder):
    """What a script saves as `out.npz` on Argand, and on ORT."""
    results = []
    for program in (INSTALL + script + NO_NATIVE_ORT, script):
        run(program, folder)
        with np.load(folder / "out.npz") as arrays:
            results.append(list(arrays.values()))
    return results


@pytest.mark.slow
def test_orts_quantiser_calibrates_on_argand(tmp_path):
    text = "g (float[n,2] x) => (float[n,2] y) <float[2,2] w = {1, -2, 3, 4}> "
    text += "{ t = MatMul(x, w) y = MatMul(t, w) }"
    onnx.save(parsed(text), tmp_path / "m.onnx")
    script = """
import numpy as np, onnxruntime
from onnxruntime.quantization import CalibrationDataReader, quantize_static
x = np.random.default_rng(0).standard_normal((9, 2), np.float32)
class Reader(CalibrationDataReader):
    feeds = iter([{"x": x}])
    def get_next(self):
        return next(self.feeds, None)
quantize_static("m.onnx", "q.onnx", Reader())
np.savez("out.npz", *onnxruntime.InferenceSession("q.onnx").run(None, {"x": x}))
"""
    assert_close(*on_both(script, tmp_path))


PIPER = """
import numpy as np
from piper import PiperVoice, SynthesisConfig
voice = PiperVoice.load({model!r}, {config!r})
plain = SynthesisConfig(noise_scale=0, noise_w_scale=0)
chunks = voice.synthesize("The quick brown fox jumps. Does the lazy dog mind?", plain)
np.savez("out.npz", *(chunk.audio_float_array for chunk in chunks))
"""

SILERO = """
import numpy as np, torch
from silero_vad import get_speech_timestamps, load_silero_vad
audio, model = torch.from_numpy(np.load("speech.npy")), load_silero_vad(onnx=True)
spans = [[span["start"], span["end"]] for span in get_speech_timestamps(audio, model)]
np.savez("out.npz", spans, model.audio_forward(audio, 16000), model.audio_forward(audio[::2], 8000))
"""


def test_piper_tts_speaks_and_silero_vad_hears_it_both_unchanged(model_path, tmp_path):
    from huggingface_hub import hf_hub_download
    from scipy.signal import resample_poly

    config = hf_hub_download(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx.json"
    )
    ours, theirs = on_both(PIPER.format(model=str(model_path("piper")), config=config), tmp_path)
    assert_close(ours, theirs, 5e-4)

    first, second = (resample_poly(sentence, 16000, 22050) for sentence in theirs)
    np.save(tmp_path / "speech.npy", np.concatenate([first, np.zeros(16000), second], dtype=np.float32))
    ours, theirs = on_both(SILERO, tmp_path)
    assert len(theirs[0]) == 2
    assert_close(ours, theirs, 5e-4)
