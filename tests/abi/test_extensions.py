"""onnxruntime-extensions' own library gives on Argand what it gives on ORT."""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnxruntime_extensions import get_library_path
from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer

import argand
from argand.abi.opening import open_library
from tests.support import assert_close, one_node

pytestmark = pytest.mark.slow

SENTENCES = [
    "The quick brown fox doesn't jump over 12 lazy dogs.",
    "Naïve cafés serve crème brûlée, and 寿司 too!",
    "  Tokenizers   split unbelievable words\tinto pieces",
]


def texts(*items):
    return np.array(items, object)


def bert():
    trained = BertWordPieceTokenizer()
    trained.train_from_iterator(SENTENCES, vocab_size=120, min_frequency=1, show_progress=False)
    vocabulary = trained.get_vocab()
    return {"vocab_file": "\n".join(sorted(vocabulary, key=vocabulary.get)), "do_lower_case": 1}


def gpt2():
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(SENTENCES, 320, 1, show_progress=False, special_tokens=["<|endoftext|>"])
    model = json.loads(trained.to_str())["model"]
    return {"vocab": json.dumps(model["vocab"]), "merges": "\n".join(map(" ".join, model["merges"]))}


CASES = {
    "BERT": ("BertTokenizer", [texts(SENTENCES[0])], 3, bert),
    "BERT pair with offsets": ("BertTokenizer", [texts(*SENTENCES[1:])], 4, bert),
    "GPT-2": ("GPT2Tokenizer", [texts(*SENTENCES)], 2, gpt2),
    "GPT-2 ids alone": ("GPT2Tokenizer", [texts("unseen words 🙂")], 1, gpt2),
    "upper": ("StringUpper", [texts(*SENTENCES)], 1, dict),
    "lower": ("StringLower", [texts(*SENTENCES)], 1, dict),
    "length": ("StringLength", [texts(*SENTENCES)], 1, dict),
    "concat": ("StringConcat", [texts(*SENTENCES), texts("a", "", "ü")], 1, dict),
    "equal": ("StringEqual", [texts("a", "b"), texts("a", "c")], 1, dict),
    "join": ("StringJoin", [texts(SENTENCES, SENTENCES), texts("|"), np.array([1])], 1, dict),
    "split": ("StringSplit", [texts(*SENTENCES), texts(" "), np.array([True])], 3, dict),
    "hash": ("StringToHashBucket", [texts(*SENTENCES), np.array([1000])], 1, dict),
    "replace": ("StringRegexReplace", [texts(*SENTENCES), texts(r"(\w)o"), texts(r"<\1>")], 1, dict),
}


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_ort(case):
    name, inputs, outputs, attributes = CASES[case]
    model, feeds = one_node(name, inputs, outputs, domain="ai.onnx.contrib", **attributes())

    def run(runtime):
        options = runtime.SessionOptions()
        options.register_custom_ops_library(get_library_path())
        return runtime.InferenceSession(model.SerializeToString(), options).run(None, feeds)

    ours = run(argand)
    assert ours[0].size > 1
    assert_close(ours, run(onnxruntime))


WITHOUT_ORT = """
import sys
sys.modules["onnxruntime"] = None
import numpy as np
import argand

library, model, text = sys.argv[1:]
options = argand.SessionOptions()
options.register_custom_ops_library(library)
print(argand.InferenceSession(model, options).run(None, {"x0": np.array([text])})[0].tolist())
"""


def test_it_needs_no_ort_and_exits_cleanly(tmp_path):
    model, feeds = one_node("BertTokenizer", [texts(SENTENCES[0])], 3, domain="ai.onnx.contrib", **bert())
    (path := tmp_path / "bert.onnx").write_bytes(model.SerializeToString())
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(get_library_path())
    expected = onnxruntime.InferenceSession(path, options).run(None, feeds)[0]
    command = [sys.executable, "-c", WITHOUT_ORT, get_library_path(), path, SENTENCES[0]]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr, done.stdout) == (0, "", f"{expected.tolist()}\n")


@pytest.mark.parametrize("has_memfd", [True, False])
def test_beside_ort_a_library_is_a_private_copy(has_memfd, monkeypatch):
    if not has_memfd:
        monkeypatch.delattr(os, "memfd_create", raising=False)
    ours, original = open_library(Path(get_library_path())), ctypes.CDLL(get_library_path())
    entries = {ctypes.cast(each.RegisterCustomOps, ctypes.c_void_p).value for each in (ours, original)}
    assert len(entries) == 2


ORT_COMES_SECOND = """
import importlib, sys
import numpy as np

library, model = sys.argv[1:]
for name in ("argand", "onnxruntime", "argand"):
    runtime = importlib.import_module(name)
    options = runtime.SessionOptions()
    options.register_custom_ops_library(library)
    print(runtime.InferenceSession(model, options).run(None, {"x0": np.array(["the fox"])})[0].tolist())
"""


def test_ort_may_be_imported_after_the_library_is_in_use(tmp_path):
    model, _ = one_node("GPT2Tokenizer", [texts("the fox")], domain="ai.onnx.contrib", **gpt2())
    (path := tmp_path / "gpt2.onnx").write_bytes(model.SerializeToString())
    command = [sys.executable, "-c", ORT_COMES_SECOND, get_library_path(), path]
    first, *rest = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.splitlines()
    assert rest == [first, first]
