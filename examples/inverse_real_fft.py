"""The round trip through `com.microsoft::Rfft` and `Irfft`, on the CPU: m bins give 2(m-1) samples.

A signal of odd length has as many bins as one that is a sample shorter, so Irfft must be told its length.
"""

import numpy as np
import onnx.parser

import argand

MODEL = """
<ir_version: 8, opset_import: ["": 18, "com.microsoft": 1]>
round_trip (float[rows, samples] signal) => (spectrum, by_default, by_length) {
    spectrum = com.microsoft.Rfft <signal_ndim = 1> (signal)
    by_default = com.microsoft.Irfft <signal_ndim = 1> (spectrum)
    length = Shape <start = -1> (signal)
    by_length = com.microsoft.Irfft <signal_ndim = 1> (spectrum, length)
}
"""

session = argand.InferenceSession(onnx.parser.parse_model(MODEL).SerializeToString())

for samples, output in (4, "by_default"), (5, "by_length"):
    signal = np.random.default_rng(0).standard_normal((4, samples), np.float32)
    spectrum, restored = session.run(["spectrum", output], {"signal": signal})
    np.testing.assert_allclose(restored, signal, atol=1e-6)
    print(f"{list(signal.shape)} -> {list(spectrum.shape)} -> {list(restored.shape)}: the signal is back")
