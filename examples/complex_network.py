"""A complex-valued network, exported as it is written, to a file that ONNX Runtime 1.14.1 loads."""

import tempfile
from pathlib import Path

import numpy as np
import torch

import argand


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.filters = torch.nn.Conv1d(1, 4, 5, stride=4, padding=2, dtype=torch.complex64)
        self.real_head, self.imag_head = torch.nn.Linear(128, 1), torch.nn.Linear(128, 1)

    def forward(self, pairs):
        z = self.filters(torch.view_as_complex(pairs).unsqueeze(1)).flatten(1)
        z = torch.relu(z.abs() - 0.1) * z.sgn()
        real = self.real_head(z.real) - self.imag_head(z.imag)
        imag = self.real_head(z.imag) + self.imag_head(z.real)
        return real + 1j * imag


torch.manual_seed(0)
network, pairs = Network(), torch.randn(3, 128, 2)
expected = network(pairs).detach().numpy()

with tempfile.TemporaryDirectory() as folder:
    path = argand.export(network, pairs[:1], Path(folder, "network.onnx"), {"pairs": {0: "batch"}})

    # Called as the module is, a session gives a complex array.
    result = argand.InferenceSession(path)(pairs)
    np.testing.assert_allclose(result, expected, atol=1e-5)
    print(f"as the module returns it: {result.dtype}{list(result.shape)}")

    # Any other runtime, from Python or from C++, sees floats with a last axis of 2.
    old = Path(folder, "old.onnx")
    argand.portable(path, old, target="onnxruntime==1.14.1")
    (flat,) = argand.InferenceSession(old).run(None, {"pairs": pairs.numpy()})
    np.testing.assert_allclose(flat[..., 0] + 1j * flat[..., 1], expected, atol=1e-5)
    print(f"as the file declares it: {flat.dtype}{list(flat.shape)}")
