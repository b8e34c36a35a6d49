"""A policy whose recurrent state is a dict: exported by Argand, and as PyTorch's older exporter leaves it."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch

import argand


class Policy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = torch.nn.LSTM(22, 128, num_layers=3)
        self.head = torch.nn.Linear(128, 6)

    def forward(self, obs, state):
        y, (h, c) = self.lstm(obs[None], (state["h"].transpose(0, 1), state["c"].transpose(0, 1)))
        return self.head(y[0]), {"h": h.transpose(0, 1), "c": c.transpose(0, 1)}


def first_state():
    return {"h": torch.zeros(1, 3, 128), "c": torch.zeros(1, 3, 128)}


def check(stream, policy):
    """A stream takes the observation alone, and must keep step with the module."""
    state = first_state()
    for obs in torch.randn(100, 1, 22):
        logits, state = policy(obs, state)
        np.testing.assert_allclose(stream(obs), logits, atol=1e-5)


def exported_by_argand(policy, folder):
    argand.export(policy, (torch.zeros(1, 22), first_state()), folder / "policy.onnx")
    session = argand.InferenceSession(folder / "policy.onnx")
    logits, state = session(torch.randn(1, 22), first_state())
    print(f"The dict goes in and comes out: logits {logits.shape}, state {list(state)}")
    print(f"The file says what feeds what: {session.stream().pairs}")
    check(session.stream(), policy)


def flattened_by_another_exporter(policy, folder):
    names = {"input_names": ["obs", "hidden"], "output_names": ["logits", "hidden"]}
    with warnings.catch_warnings(action="ignore"):
        arguments = torch.zeros(1, 22), first_state(), {}
        torch.onnx.export(policy, arguments, folder / "flat.onnx", dynamo=False, **names)
    session = argand.InferenceSession(folder / "flat.onnx")
    _, h, c = (each.name for each in session.get_inputs())
    _, next_h, next_c = (each.name for each in session.get_outputs())
    try:
        session.stream()
    except argand.InvalidArgument as advice:
        print(f"\nThe dict became inputs {h!r} and {c!r}, and {advice}")

    argand.annotate(
        folder / "flat.onnx",
        folder / "named.onnx",
        names={h: "state.h", c: "state.c", next_h: "next_state.h", next_c: "next_state.c"},
        state={h: next_h, c: next_c},
    )
    check(argand.InferenceSession(folder / "named.onnx").stream(), policy)
    print("\nOnce annotated, that file streams too.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        exported_by_argand(Policy().eval(), Path(scratch))
        flattened_by_another_exporter(Policy().eval(), Path(scratch))
