"""Each operator of ai.onnx.ml gives what ONNX Runtime gives, in its Python forms."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.ops.oracle import assert_same, case, check, floats, on_both_engines, run, strings
from tests.support import interpreted, make_model, on_ort, one_node

ML = {"domain": "ai.onnx.ml", "version": 3}
TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"]
X = np.float32([[0, 1], [1, 0], [np.nan, 0.5], [0.5, np.nan], [0.5, 0.5], [-1, 2]])


def listed(count, low=None):
    numbers = floats(count)
    return (numbers if low is None else low + abs(numbers) / 9).tolist()


def trees(prefix, targets, weights, mode="BRANCH_LEQ", missing=0):
    """A tree of three leaves and a stump. Each leaf has a vote for each target."""
    leaves = [(0, 1), (0, 3), (0, 4), (1, 1), (1, 2)]
    votes = [(*leaf, target) for leaf in leaves for target in targets]
    return dict(zip((f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids")), zip(*votes))) | {
        f"{prefix}_weights": listed(len(votes), weights),
        "nodes_treeids": [0] * 5 + [1] * 3,
        "nodes_nodeids": [0, 1, 2, 3, 4, 0, 1, 2],
        "nodes_featureids": [0, 0, 1, 0, 0, 1, 0, 0],
        "nodes_values": [0.5] * 8,
        "nodes_modes": [mode, "LEAF", mode, "LEAF", "LEAF", mode, "LEAF", "LEAF"],
        "nodes_truenodeids": [1, 0, 3, 0, 0, 1, 0, 0],
        "nodes_falsenodeids": [2, 0, 4, 0, 0, 2, 0, 0],
        "nodes_missing_value_tracks_true": [missing, 0, 0, 0, 0, missing, 0, 0],
    }


def regressor(x=X, targets=2, mode="BRANCH_LEQ", missing=0, **options):
    listing = trees("target", range(targets), 0.05, mode, missing)
    return case("TreeEnsembleRegressor", x, n_targets=targets, **listing, **options)


def classifier(classes, voted, low, **options):
    labels = {"classlabels_int64s": list(range(classes))}
    return case("TreeEnsembleClassifier", X, outputs=2, **labels, **trees("class", voted, low), **options)


def svc(classes, **options):
    pairs = classes * (classes - 1) // 2
    machine = {"support_vectors": listed(6 * classes), "coefficients": listed(2 * classes * (classes - 1))}
    shape = {"vectors_per_class": [2] * classes, "classlabels_ints": list(range(3, 3 + classes))}
    kernel = {"kernel_params": [0.3, 0.5, 3.0], "rho": listed(pairs)}
    return case("SVMClassifier", floats(9, 3), outputs=2, **machine, **shape, **kernel, **options)


def linear(classes, labels, **options):
    weights = {"coefficients": listed(3 * classes), "intercepts": listed(classes)}
    return case("LinearClassifier", floats(9, 3), outputs=2, classlabels_ints=labels, **weights, **options)


MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
CASES = [
    *(regressor(mode=mode, missing=missing) for mode, missing in itertools.product(MODES, (0, 1))),
    *(regressor(aggregate_function=how, base_values=[1.0, 2.0]) for how in ("AVERAGE", "MIN", "MAX")),
    *(regressor(targets=n, post_transform=name, tolerance=1e-4) for n in (1, 2) for name in TRANSFORMS),
    regressor(X.astype(np.float64), dynamic=True),
    classifier(3, [0, 1, 2], None, post_transform="SOFTMAX", base_values=listed(3)),
    *(classifier(2, [0], None, post_transform=name) for name in TRANSFORMS[:3]),
    *(classifier(2, [0], 0.18, post_transform=name) for name in TRANSFORMS[:3] if name != "LOGISTIC"),
    classifier(2, [0], None, post_transform="LOGISTIC", base_values=[0.3]),
    *(svc(3, kernel_type=kernel) for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID")),
    *(svc(2, post_transform=name) for name in TRANSFORMS[:3]),
    *(svc(n, prob_a=listed(n * (n - 1) // 2), prob_b=listed(n * (n - 1) // 2), native=False) for n in (2, 4)),
    *(linear(3, [5, 6, 7], post_transform=name) for name in TRANSFORMS[:4]),
    *(linear(1, [5, 6], post_transform=name) for name in TRANSFORMS[:2]),
    case("LinearRegressor", floats(4, 3), coefficients=listed(6), intercepts=listed(2), targets=2),
    case("LinearRegressor", floats(4, 3), coefficients=listed(3), post_transform="LOGISTIC"),
    case(
        "SVMRegressor", floats(4, 3), coefficients=listed(3), rho=[0.1], kernel_params=[0.0] * 3, one_class=1
    ),
    case("ArrayFeatureExtractor", floats(2, 5), np.array([[4, 0], [1, 1]])),
    case("ArrayFeatureExtractor", strings("a", "b"), np.array([1, 1, 0]), native=False),
    case("Binarizer", floats(3, 4), threshold=0.2),
    case("FeatureVectorizer", floats(2, 3), floats(2, 1), inputdimensions=[2, 3]),
    case("Imputer", X, imputed_value_floats=[7.0, 8.0], replaced_value_float=np.nan),
    case("Imputer", np.array([[1, 2], [2, 3]]), imputed_value_int64s=[9], replaced_value_int64=2),
    *(case("Normalizer", np.float32([[1, -3], [0, 0], [-1, -2]]), norm=norm) for norm in ("MAX", "L1", "L2")),
    case("Scaler", np.array([[1, 2], [3, 4]]), offset=[1.0, 2.0], scale=[0.5, 3.0]),
    case(
        "CategoryMapper",
        strings("b", "?"),
        cats_strings=["a", "b"],
        cats_int64s=[4, 2],
        default_int64=-1,
        default_string="-",
        native=False,
    ),
    case(
        "LabelEncoder",
        np.array([1, 7]),
        classes_strings=["a", "b"],
        default_int64=-1,
        default_string="-",
        version=1,
        native=False,
    ),
    case("LabelEncoder", X, keys_floats=[np.nan, 1.0, 0.5], values_int64s=[1, 2, 3], version=4, native=False),
    case("OneHotEncoder", np.float32([[4, 9], [2, 2]]), cats_int64s=[4, 2], native=False),
    case("OneHotEncoder", strings("b", "?"), cats_strings=["a", "b"], native=False),
    case("ZipMap", floats(2, 3), classlabels_strings=["z", "a", "m"], native=False),
    case("ZipMap", floats(3), classlabels_int64s=[5, 1, 3], native=False),
]


@on_both_engines
@pytest.mark.parametrize("listed", CASES)
def test_agrees_with_ort(engine, listed):
    check(engine, listed, **ML)


@on_both_engines
@pytest.mark.parametrize("aggregate", range(4))
def test_sets_of_categories(engine, aggregate):
    tensors = {
        "nodes_modes": np.uint8([6, 6, 0]),
        "nodes_splits": np.float32([0, 0, 0.5]),
        "membership_values": np.float32([1, -1, 7, np.nan, 0.5, np.nan]),
        "leaf_weights": np.float32([1, 10, 100, 1000, 5]),
    }
    model, feeds = one_node(
        "TreeEnsemble",
        [X],
        domain="ai.onnx.ml",
        version=5,
        **{name: numpy_helper.from_array(array) for name, array in tensors.items()},
        **{"nodes_truenodeids": [0, 1, 3], "nodes_trueleafs": [1, 1, 1], "nodes_featureids": [0, 1, 1]},
        **{"nodes_falsenodeids": [1, 2, 4], "nodes_falseleafs": [0, 1, 1], "leaf_targetids": [0, 1, 0, 1, 0]},
        tree_roots=[0, 2],
        n_targets=2,
        aggregate_function=aggregate,
    )
    assert_same(run(engine, model, feeds), on_ort(model, feeds))


FLOAT, STRING, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.STRING, onnx.TensorProto.INT64


@on_both_engines
@pytest.mark.parametrize(
    ("op", "key", "given", "attributes"),
    [
        ("DictVectorizer", STRING, {"b": 2.5, "?": 1.0}, {"string_vocabulary": ["a", "b"]}),
        ("DictVectorizer", INT64, {7: 2.5}, {"int64_vocabulary": [7, 1]}),
        ("CastMap", INT64, {3: 2.5, 1: -1.5}, {"cast_to": "TO_INT64"}),
        ("CastMap", INT64, {3: 2.5, 1: -1.5}, {"cast_to": "TO_STRING"}),
        ("CastMap", INT64, {3: 2.5, 1: -1.5}, {"map_form": "SPARSE", "max_map": 5}),
    ],
)
def test_a_map_is_a_dict(engine, op, key, given, attributes):
    node = helper.make_node(op, ["x"], ["y"], domain="ai.onnx.ml", **attributes)
    model = make_model([node], {}, ["y"], domains={"ai.onnx.ml": 3})
    kind = helper.make_map_type_proto(key, helper.make_tensor_type_proto(FLOAT, []))
    model.graph.input.append(helper.make_value_info("x", kind))
    assert_same(run(engine, model, {"x": given}, native=False), on_ort(model, {"x": given}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [1, 0, 0, 0, 0, 1, 0, 0]}, "form a cycle"),
        ({"nodes_truenodeids": [9, 0, 3, 0, 0, 1, 0, 0]}, "a branch of the trees is out of range"),
        ({"nodes_featureids": [5] * 8}, "the trees read 6 features"),
        ({"nodes_values": [0.5]}, "differ in length"),
        ({"nodes_modes": ["FORK"] * 8}, "one of the modes"),
        ({"target_ids": [4] * 5}, "a target of the trees is out of range"),
    ],
)
def test_damaged_trees_are_refused(change, message):
    model, feeds = one_node("TreeEnsembleRegressor", [X], **ML, **trees("target", [0], None) | change)
    with pytest.raises(ValueError, match=message):
        interpreted(model, feeds)


@on_both_engines
@pytest.mark.parametrize(("weight", "base"), [(0.4, 0.0), (-0.4, 0.0), (0.9, -0.6), (0.9, -1.0)])
def test_a_logistic_trees_label_is_its_likelier_class(engine, weight, base):
    """ORT holds a margin to 0.5 if no weight is negative, and so contradicts its own probabilities."""
    lists = "nodes_treeids nodes_nodeids nodes_featureids nodes_truenodeids nodes_falsenodeids class_treeids"
    leaf = {name: [0] for name in [*lists.split(), "class_nodeids", "class_ids"]}
    leaf |= {"nodes_modes": ["LEAF"], "nodes_values": [0.0], "class_weights": [weight], "base_values": [base]}
    options = {"domain": "ai.onnx.ml", "classlabels_int64s": [0, 1], "post_transform": "LOGISTIC"}
    model, feeds = one_node("TreeEnsembleClassifier", [floats(1, 3)], 2, **leaf, **options)
    likelihoods = on_ort(model, feeds)[1]
    assert_same(run(engine, model, feeds), [likelihoods.argmax(1), likelihoods])
