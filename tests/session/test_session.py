import array
import copy
import gc
import json
import pickle
import queue
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import argand
from argand.session.core import routes
from argand.session.shell import providers
from tests.session.models import ADD, FEEDS, SUM, X, on_ort, opened, parsed
from tests.support import assert_close

LEVELS = [argand.GraphOptimizationLevel.ORT_DISABLE_ALL, argand.GraphOptimizationLevel.ORT_ENABLE_ALL]
Y = -(X + np.float32([1, 2]))

KINDS = """g (map(string,float) m, seq(float[2]) q, optional(float[2]) p, string[?] t, float[] u)
    => (seq(map(int64,float)) z, seq(float[2]) r, string[?] v, bool given) {
    row = ai.onnx.ml.DictVectorizer<string_vocabulary=["a"]>(m)
    z = ai.onnx.ml.ZipMap<classlabels_int64s=[3]>(row)
    r = Identity(q) v = Identity(t) given = OptionalHasElement(p)
}"""


UNDECLARED = """g (float[n,300] x)
    => (product, float[a,b] turned, float[?,?] found, float[] flat, float[?] joined, float[?,300] chosen)
    <float[300] w = {ONES}, int64[1] all = {-1}> {
    product = MatMul(x, w) turned = Transpose(x) flat = Reshape(w, all) joined = Concat<axis=0>(w, w)
    places = NonZero(x) found = Cast<to=1>(places) yes = Constant<value=bool {1}>()
    chosen = If(yes) <then_branch = t () => (float[m,300] p) { rows = Concat<axis=0>(x, x) p = Neg(rows) },
        else_branch = e () => (float[m,300] q) { q = Concat<axis=0>(x, x) }>
}""".replace("ONES", ",".join("1" * 300))


@pytest.mark.parametrize(("text", "ir"), [(ADD, 10), (ADD, 3), (KINDS, 10), (UNDECLARED, 10)], ids=range(4))
def test_descriptions_are_orts(text, ir):
    model = parsed(text, ir, author="someone")
    model.producer_name, model.domain, model.doc_string, model.model_version = "maker", "org", "about", 4
    ours, theirs = argand.InferenceSession(model), on_ort(model)
    for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        assert list(map(str, getattr(ours, method)())) == list(map(str, getattr(theirs, method)()))
    for name, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), name)
    assert ours.get_providers() == theirs.get_providers()
    assert ours.get_provider_options() == theirs.get_provider_options()


@pytest.mark.parametrize(
    "name",
    ["InferenceSession", "SessionOptions", "RunOptions", "OrtValue", "IOBinding", "GraphOptimizationLevel"],
)
def test_what_ort_has_and_argand_lacks_is_in_the_manual(name, pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "from-onnxruntime.md").read_text("utf-8")
    lacking = set(dir(getattr(onnxruntime, name))) - set(dir(getattr(argand, name))) - {"name", "value"}
    assert [each for each in sorted(lacking) if not each.startswith("_") and f"`{each}`" not in page] == []


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    ("names", "feeds"),
    [
        (None, {}),
        ([], {}),
        (["z", "y", "z"], {}),
        (("y",), {"x": X[:0]}),
        (None, {"x": X[::-1, ::-1]}),
        (None, {"x": [[1, 2.5]], "k": [3]}),
        (None, {"x": [X[0], X[1]]}),
        (None, {"k": np.array([[1, 2]])}),
        (None, {"w": np.float32([10, 20])}),
        (None, {"w": None}),
    ],
)
def test_calls_give_what_ort_gives(names, feeds, level):
    session = opened(ADD, graph_optimization_level=level)
    assert_close(session.run(names, FEEDS | feeds), on_ort(ADD).run(names, FEEDS | feeds))
    assert_close(session.run(None, FEEDS), [Y, FEEDS["k"]])


@pytest.mark.parametrize("optional", [{}, {"p": X[0]}, {"p": None}])
def test_maps_sequences_optionals_and_strings_are_orts(optional):
    feeds = {"m": {"a": 0.1}, "q": [X[0], X], "t": np.array(["é", 1.5], object), "u": X, **optional}
    ours, theirs = (session.run(None, feeds) for session in (opened(KINDS), on_ort(KINDS)))
    assert ours[0] == theirs[0]
    assert_close(ours[1:], theirs[1:])


class OnlyDLPack:
    def __dlpack__(self, **options):
        return X.__dlpack__(**options)

    def __dlpack_device__(self):
        return X.__dlpack_device__()


def unaligned():
    return np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(X.shape)


@pytest.mark.parametrize(
    "make",
    [
        lambda: X.astype(">f4"),
        lambda: np.asfortranarray(X),
        lambda: np.ma.array(X),
        lambda: tuple(map(tuple, X.tolist())),
        lambda: memoryview(array.array("f", X.flat)).cast("B").cast("f", X.shape),
        lambda: pickle.loads(pickle.dumps(X)),
        lambda: argand.OrtValue.ortvalue_from_numpy(X),
        OnlyDLPack,
        unaligned,
    ],
)
def test_any_array_like_feed(make):
    assert_close(opened(ADD).run(None, {"x": make(), "k": 7}), [Y, FEEDS["k"]])


@pytest.mark.slow
def test_torch_feeds():
    import torch

    x = torch.tensor(X.T, requires_grad=True).T
    assert_close(opened(ADD).run(None, {"x": x, "k": torch.tensor(7)}), [Y, FEEDS["k"]])
    narrow = opened("g (bfloat16[3,2] x) => (bfloat16[3,2] y) { y = Identity(x) }")
    assert_close(narrow(x.bfloat16()), X.astype(ml_dtypes.bfloat16))
    lent = torch.from_dlpack(argand.OrtValue.from_dlpack(x.bfloat16()))
    assert lent.dtype == torch.bfloat16 and torch.equal(lent, x)
    with pytest.raises(argand.InvalidArgument, match=r"given float64\[3,2\]"):
        opened(ADD).run(None, {"x": x.double(), "k": 7})


@pytest.mark.parametrize(
    ("names", "feeds", "message"),
    [
        (None, {"x": X}, r"input 'k' \(int64\[\]\) is missing. The feed has 'x'"),
        (None, {"xx": X, "k": 1}, r"no input 'xx'. Is it 'x'\? The inputs are 'x' \(float32\[n,2\]\), 'k'"),
        (
            None,
            FEEDS | {"x": np.float64(X)},
            r"'x' takes float32\[n,2\], and is given float64\[3,2\].*astype",
        ),
        (None, FEEDS | {"x": X[0]}, "its rank should be 2"),
        (None, FEEDS | {"x": X.T}, "axis 1 should have size 2"),
        (None, FEEDS | {"x": None}, "is given None"),
        (None, FEEDS | {"x": [[1, 2], [3]]}, "'x' takes .* cannot be made"),
        (None, FEEDS | {"x": [["1", "2"]]}, "other than numbers"),
        (None, FEEDS | {"x": [[1j, 2]]}, "complex numbers"),
        (None, FEEDS | {"x": object()}, "not like an array"),
        (None, FEEDS | {"x": {"a": X}}, "is a tensor, and is given a dict"),
        (None, FEEDS | {"k": 1.5}, "int64 cannot hold 1.5"),
        (None, FEEDS | {"k": 2**63}, "int64 cannot hold"),
        (None, FEEDS | {"w": X}, "input 'w' takes"),
        (None, [X], "a feed is a dict"),
        (["iner"], FEEDS, r"no output or inner tensor 'iner'. Is it 'inner'\? The outputs are 'y', 'z'"),
        ("y", FEEDS, r"a list, such as \['y'\]"),
        ([["y"]], FEEDS, "a list of strings"),
    ],
)
def test_a_bad_call_is_explained(names, feeds, message):
    with pytest.raises(argand.InvalidArgument, match=message):
        opened(ADD).run(names, feeds)


@pytest.mark.parametrize("level", LEVELS)
def test_inner_tensors_and_results_are_the_callers_own(level):
    session = opened(ADD, graph_optimization_level=level)
    for _ in range(2):
        results = session.run(["inner", "y", "x", "w"], FEEDS)
        assert_close(results, [-Y, Y, X, np.float32([1, 2])])
        for result in results:
            result += 1
    assert X[0, 0] == 1


def test_explain_before_and_after_a_run():
    session = opened(ADD)
    caveat, *guessed = session.explain().splitlines()
    assert "supposes that 'x' is float32[1,2]" in caveat and "Neg" in "".join(guessed)
    session.run(["inner"], FEEDS)
    assert "Add" in session.explain() and "Neg" not in session.explain()
    assert "Run the model" in opened(KINDS).explain()
    assert "NumPy" in opened(ADD, graph_optimization_level=LEVELS[0]).explain()


def test_a_stray_keyword_is_passed_over_with_a_warning():
    with pytest.warns(UserWarning, match="no keyword 'provider'"):
        argand.InferenceSession(parsed(ADD), provider="CPUExecutionProvider", disabled_optimizers=[])


def test_only_the_path_to_the_fetches_runs():
    session = opened("g (float[2] x, int64 i) => (a, b) { a = Neg(x) b = Gather(x, i) }")
    feeds = {"x": X[0], "i": np.array(5)}
    assert_close(session.run(["a"], feeds, argand.RunOptions(only_execute_path_to_fetches=True)), [-X[0]])
    with pytest.raises(argand.InvalidArgument, match="Gather"):
        session.run(["a"], feeds)


def test_terminate_stops_runs_until_it_is_cleared():
    session, options = opened(ADD), argand.RunOptions()
    options.terminate = True
    with pytest.raises(argand.Fail, match="terminate"):
        session.run(None, FEEDS, options)
    with pytest.raises(argand.InvalidArgument, match=r"is an argand\.RunOptions"):
        session.run(["y"], FEEDS, onnxruntime.RunOptions())
    options.terminate = False
    assert_close(session.run(["y"], FEEDS, options), [Y])


def test_run_async_reports_results_and_errors():
    session, answers, stopped = opened(ADD), queue.Queue(), argand.RunOptions()
    stopped.terminate = True
    session.run_async(["y"], FEEDS, lambda *answer: answers.put(answer), "mine")
    results, data, error = answers.get(timeout=60)
    assert (data, error) == ("mine", "")
    assert_close(results, [Y])
    session.run_async(["y"], FEEDS, lambda *answer: answers.put(answer), None, stopped)
    assert "terminate" in answers.get(timeout=60)[2]


def test_threads_share_a_session():
    session = opened(ADD)

    def work(number):
        x, w = X[: number % 3 + 1] * number, {"w": np.float32([number, 0])} if number % 2 else {}
        assert_close(session.run(["y"], {"x": x, "k": number, **w}), [-(x + w.get("w", np.float32([1, 2])))])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(200)))


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("intra_op_num_thread", 1, AttributeError),
        ("intra_op_num_threads", "2", TypeError),
        ("graph_optimization_level", 7, argand.InvalidArgument),
    ],
)
def test_bad_options(name, value, error):
    with pytest.raises(error, match=name):
        setattr(argand.SessionOptions(), name, value)


def test_options_have_orts_defaults_and_are_copied():
    ours, theirs = argand.SessionOptions(), onnxruntime.SessionOptions()
    for name in (name for name in dir(theirs) if name[0] != "_" and not callable(getattr(theirs, name))):
        assert getattr(ours, name) == getattr(getattr(theirs, name), "value", getattr(theirs, name))
    ours.add_session_config_entry("key", "before")
    session = argand.InferenceSession(parsed(ADD), ours)
    ours.add_session_config_entry("key", "after")
    assert session.get_session_options().get_session_config_entry("key") == "before"


def test_free_dimensions_and_initializers_can_be_overridden():
    options = argand.SessionOptions()
    options.add_free_dimension_override_by_name("n", 3)
    options.add_initializer("w", argand.OrtValue.ortvalue_from_numpy(np.float32([0, 0])))
    session = argand.InferenceSession(parsed(ADD), options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [3, 2]
    assert_close(session.run(["y"], FEEDS), [-X])
    with pytest.raises(argand.InvalidArgument, match="axis 0 should have size 3"):
        session.run(None, FEEDS | {"x": X[:1]})
    options.add_initializer("w", X)
    with pytest.raises(argand.InvalidArgument, match=r"'w' takes float32\[2\]"):
        argand.InferenceSession(parsed(ADD), options)


def test_a_free_dimension_is_overridden_by_its_denotation():
    model, options = parsed(ADD), argand.SessionOptions()
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options.add_free_dimension_override_by_denotation("data_batch", 5)
    assert argand.InferenceSession(model, options).get_inputs()[0].shape == [5, 2]


@pytest.mark.parametrize(
    "supply",
    [
        lambda options, folder: options.add_external_initializers(
            ["w"], [argand.OrtValue.ortvalue_from_numpy(X[0])]
        ),
        lambda options, folder: options.add_external_initializers_from_files_in_memory(
            ["w.bin"], [X[0]], [8]
        ),
        lambda options, folder: options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(folder)
        ),
    ],
)
def test_external_data_for_a_model_that_comes_as_bytes(supply, tmp_path):
    model, options, path = parsed(ADD), argand.SessionOptions(), tmp_path / "m.onnx"
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(X[0], "w"))
    onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    supply(options, tmp_path)
    assert_close(argand.InferenceSession(path.read_bytes(), options).run(["y"], FEEDS), [Y])


def test_the_engines_identity_follows_all_that_changes_the_graph(monkeypatch, tmp_path):
    identities, engine = [], routes.Engine
    monkeypatch.setattr(routes, "Engine", lambda *given: identities.append(given[2]) or engine(*given))
    model, path = parsed(ADD), tmp_path / "m.onnx"
    for weights in ([1, 2], [1, 3]):
        model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32(weights), "w"))
        onnx.save(copy.deepcopy(model), path, save_as_external_data=True, location="w", size_threshold=0)
        session = argand.InferenceSession(path)
        (tmp_path / "w").rename(tmp_path / "kept")
    (tmp_path / "kept").rename(tmp_path / "w")
    session.run(["inner"], FEEDS)
    session.run(None, FEEDS | {"w": X[0]})
    sized, weighted = argand.SessionOptions(), argand.SessionOptions()
    sized.add_free_dimension_override_by_name("n", 3)
    weighted.add_initializer("w", X[0])
    for options in (sized, weighted):
        argand.InferenceSession(path, options)
    assert len(set(identities)) == 6 and all(identities)
    argand.InferenceSession(path)
    assert identities[-1] == identities[1]

    local = argand.Domain("test")

    @local.op
    def Same(x: argand.Tensor) -> argand.Tensor:
        return x

    opened("g (float x) => (y) { y = test.Same(x) }", [local])
    assert identities[-1] == ""


@pytest.fixture
def broken_provider(monkeypatch):
    def refuse(*_):
        raise argand.Fail("the device is busy")

    monkeypatch.setitem(providers.PROVIDERS, "Broken", providers.Provider(lambda: True, refuse))


@pytest.mark.parametrize(
    ("name", "cause"), [("TensorrtExecutionProvider", "not available"), ("Broken", "busy")]
)
def test_providers_fall_back_on_the_cpu(name, cause, broken_provider):
    with pytest.warns(UserWarning, match=f"{cause}.* Falling back on CPUExecutionProvider"):
        session = argand.InferenceSession(parsed(ADD), providers=[(name, {"device_id": 0})])
    assert session.get_providers() == ["CPUExecutionProvider"]
    session.disable_fallback()
    with pytest.raises(argand.Fail, match=cause):
        session.set_providers([name])
    assert_close(session.run(["y"], FEEDS), [Y])


@pytest.mark.parametrize(("names", "options"), [([3], None), (["CPUExecutionProvider"], [{}, {}])])
def test_malformed_providers(names, options):
    with pytest.raises(argand.InvalidArgument, match="provider"):
        argand.InferenceSession(parsed(ADD), None, names, options)


@pytest.mark.filterwarnings("error")
def test_the_log_level(capsys):
    future = parsed(ADD, onnx.IR_VERSION + 1)
    with pytest.warns(UserWarning, match="IR version"):
        argand.InferenceSession(future)
    argand.InferenceSession(future, argand.SessionOptions(log_severity_level=3))
    assert capsys.readouterr().err == ""
    opened(ADD, log_severity_level=1, logid="mine")
    assert capsys.readouterr().err.startswith("[mine] ")


@pytest.mark.parametrize("level", LEVELS)
def test_a_profile_is_a_chrome_trace(level, tmp_path):
    session = opened(
        ADD, graph_optimization_level=level, enable_profiling=True, profile_file_prefix=tmp_path / "p"
    )
    for _ in range(3):
        assert_close(session.run(["y"], FEEDS), [Y])
    name = session.end_profiling()
    (path,) = tmp_path.iterdir()
    events = json.loads(path.read_text())
    assert name == str(path) and session.end_profiling() == ""
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
    runs = [event for event in events if event["name"] == "model_run"]
    nodes = [event for event in events if event["cat"] == "Node"]
    assert len(runs) == 3 and len(nodes) % 3 == 0 and nodes[0]["args"]["op_name"]
    assert runs[0]["ts"] <= nodes[0]["ts"] <= runs[0]["ts"] + runs[0]["dur"]


FOLDABLE = """g (float[n,2] x, float unused) => (float[n,2] y) <float unused = {1}> {
    two = Constant<value_floats=[2.0, 3.0]>() four = test.Square(two) dead = Neg(x) y = Mul(x, four)
}
<domain: "test", opset_import: ["": 21]> Square (a) => (b) { b = Mul(a, a) }"""


@pytest.mark.parametrize(("level", "count"), [(LEVELS[0], 4), (LEVELS[1], 1)])
def test_the_optimised_model_runs_on_ort(level, count, tmp_path):
    path = tmp_path / "optimised.onnx"
    opened(FOLDABLE, graph_optimization_level=level, optimized_model_filepath=path)
    assert len(onnx.load(path).graph.node) == count
    assert_close(on_ort(path).run(None, {"x": X}), [X * np.float32([4, 9])])
    with pytest.raises(argand.Fail, match="cannot write"):
        opened(FOLDABLE, optimized_model_filepath=tmp_path / "nowhere" / "m.onnx")


@pytest.mark.parametrize("name", ["irfft_roundtrip", "lstm_policy"])
def test_an_exported_model_is_saved_optimised_and_pickled(name, workload, tmp_path):
    exported, path = workload(name), tmp_path / "optimised.onnx"
    session = argand.InferenceSession(exported.path, argand.SessionOptions(optimized_model_filepath=path))
    for each in (on_ort(path), argand.InferenceSession(path), pickle.loads(pickle.dumps(session))):
        assert_close(each.run(None, exported.feeds), exported.expected, 3e-4)


def test_a_pickled_session_needs_no_file(tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(parsed(ADD), path)
    session = argand.InferenceSession(path)
    session(X, 1)
    assert session._model_path == str(path)
    path.unlink()
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)([[1, 1]], 0)[0].tolist())"
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(session))
    assert json.loads(printed) == [[-2, -3]]


def test_deleting_a_session_lets_go_of_its_model():
    session = opened(SUM)
    session(X, X), session.run(["y", "x"], {"x": X, "total": X}), session.stream()(X)
    router = weakref.ref(session.router)
    gc.disable()
    try:
        del session
        assert router() is None
    finally:
        gc.enable()


def test_operators_are_given_by_keyword():
    assert_close(argand.InferenceSession(parsed(ADD), ops=None).run(["y"], FEEDS), [Y])
    with pytest.raises(argand.InvalidArgument, match="keyword `ops`"):
        argand.InferenceSession(parsed(ADD), None, None, [argand.Domain("test")])


def test_a_feed_given_to_the_models_own_call_is_sent_to_run():
    with pytest.raises(argand.InvalidArgument, match=r"\.run\(None, feeds\)"):
        opened(SUM).stream()({"x": X})
    with pytest.raises(argand.InvalidArgument, match=r"\.run\(None, feeds\)"):
        opened(ADD)(FEEDS)
