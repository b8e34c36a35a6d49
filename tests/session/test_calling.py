import collections
import dataclasses
import pickle

import numpy as np
import pytest

import argand
from argand.model.signature import (
    METADATA_KEY,
    Constant,
    Group,
    Ignored,
    Leaf,
    Signature,
    StatePair,
    dump_signature,
)
from tests.session.models import ADD, X, opened, parsed
from tests.support import assert_close

TEXT = """g (float[n,2] z, float[2] "state.h", float[2] "state.rest.0", float count)
    => (float[n,2] w, float[2] "next_state.h", float[2] "next_state.rest.0", float next_count, float seen) {
    w = Neg(z) "next_state.h" = Add("state.h", "state.rest.0") "next_state.rest.0" = Neg("state.rest.0")
    next_count = Add(count, count) seen = Identity(count)
}"""


def state_tree(prefix, **more):
    return Group(
        "dict", {"h": Leaf(f"{prefix}.h"), "rest": Group("list", {0: Leaf(f"{prefix}.rest.0")}), **more}
    )


def signed(kind="tuple"):
    parts = [Leaf("w", complex=True), state_tree("next_state"), Leaf("seen")]
    keys = range(3) if kind in ("tuple", "list") else ["w", "state", "seen"]
    signature = Signature(
        {"z": Leaf("z", complex=True), "state": state_tree("state", unused=Ignored())},
        {"mode": Constant("fast")},
        Group(kind, dict(zip(keys, parts)), "Result"),
        (
            StatePair("state.h", "next_state.h"),
            StatePair("state.rest.0", "next_state.rest.0"),
            StatePair("count", "next_count", np.array(3, np.float32)),
        ),
    )
    return argand.InferenceSession(parsed(TEXT, **{METADATA_KEY: dump_signature(signature)}))


Z = np.complex64([1 + 2j, 3 - 4j, 5j])
H, REST = X[0], X[1]
STATE = {"h": H, "rest": [REST]}
Pair = collections.namedtuple("Pair", ["rest", "h"])
Record = dataclasses.make_dataclass("Record", ["h", "rest"])


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((Z, STATE), {}),
        ((Z[::-1].copy()[::-1], {"rest": (REST,), "unused": object(), "h": H}), {"mode": "fast"}),
        ((Z.tolist(), Pair([REST], H)), {}),
        ((), {"state": Record(H, [REST.tolist()]), "z": Z}),
    ],
)
def test_a_call_by_the_models_signature(args, kwargs):
    w, state, seen = signed()(*args, **kwargs)
    assert list(state) == ["h", "rest"] and isinstance(state["rest"], list)
    assert_close([w, state["h"], state["rest"], seen], [-Z, H + REST, [-REST], np.array(3, np.float32)])


@pytest.mark.parametrize("kind", ["namedtuple", "dataclass"])
def test_records_keep_their_names_and_pickle(kind):
    result = pickle.loads(pickle.dumps(signed(kind)(Z, STATE)))
    assert type(result).__name__ == "Result"
    assert_close([result.w, result.state["h"]], [-Z, H + REST])


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        (
            (Z,),
            {},
            r"argument 'state' is missing. The arguments are 'z' \(complex64\[n\]\), 'state' \({'h': float32",
        ),
        ((Z, STATE, 1), {}, "the call has 3 arguments"),
        ((Z, STATE), {"z": Z}, "'z' is given twice"),
        ((Z,), {"stat": STATE}, r"no argument 'stat'. Is it 'state'\?"),
        ((Z, {"h": H}), {}, "entry 'state.rest' is missing"),
        ((Z, STATE | {"c": H}), {}, "no entry 'state.c'"),
        ((Z, STATE | {"rest": []}), {}, "entry 'state.rest.0' is missing"),
        ((Z, STATE | {"rest": [H, H]}), {}, "no entry 'state.rest.1'"),
        (
            (Z, STATE | {"rest": [X]}),
            {},
            r"input 'state.rest.0' takes float32\[2\], and is given float32\[3,2\]",
        ),
        ((Z, [H, [REST]]), {}, "argument 'state' is {'h'.* given a value of type list"),
        ((X, STATE), {}, r"'z' takes complex64\[n\], and is given float32\[3,2\]"),
        ((Z, STATE), {"mode": "slow"}, "'mode' was fixed at 'fast'"),
    ],
)
def test_a_bad_call_is_reported_by_its_path(args, kwargs, message):
    with pytest.raises(argand.InvalidArgument, match=message):
        signed()(*args, **kwargs)


def test_run_opens_containers():
    session, feeds = signed(), {"z": X, "count": 1}
    for state in ({"state": STATE | {"unused": 0}}, {"state.h": H, "state": {"rest": [REST]}}):
        assert_close(session.run(["next_state.h"], feeds | state), [H + REST])
    for state, message in [
        ({"state": {"h": H}}, "'state.rest.0' .* is missing"),
        ({"state": STATE | {"c": H}}, "no input 'state.c'"),
        ({"state": STATE, "state.h": H}, "given twice"),
        ({"state": STATE, "z": Z}, "complex numbers as pairs"),
    ]:
        with pytest.raises(argand.InvalidArgument, match=message):
            session.run(None, feeds | state)


def test_a_stream_leaves_state_out_of_both_sides_and_carries_buffers():
    stream = signed("dict").stream()
    stream.state = {"state": STATE}
    results = [stream(Z), stream(z=Z, mode="fast")]
    assert [list(result) for result in results] == [["w", "seen"]] * 2
    assert [result["seen"] for result in results] == [3, 6]
    assert_close([results[1]["w"], stream.state["state.h"]], [-Z, H])
    stream.reset()
    assert stream(Z)["seen"] == 3


def test_a_file_with_no_signature_takes_its_inputs_in_order():
    session = opened(ADD)
    y, z = session(X, k=4)
    assert_close([y, z], session.run(None, {"x": X, "k": 4}))


def test_run_serves_a_file_whose_signature_is_stale():
    session = argand.InferenceSession(
        parsed(ADD, **{METADATA_KEY: dump_signature(Signature({"q": Leaf("q")}))})
    )
    assert session.run(["z"], {"x": X, "k": 4}) == [4]
    with pytest.raises(argand.InvalidGraph, match="no longer fits"):
        session(X, 4)
