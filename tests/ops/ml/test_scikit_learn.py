"""Pipelines converted by skl2onnx give what they give on ONNX Runtime."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn import (
    cluster,
    compose,
    decomposition,
    ensemble,
    feature_extraction,
    feature_selection,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from tests.ops.oracle import assert_same, run
from tests.support import on_ort

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

_random = np.random.default_rng(0)
X = _random.standard_normal((120, 5)).astype(np.float32)
AMOUNT = X @ np.float32([1, -2, 0.5, 0, 1]) + _random.standard_normal(120).astype(np.float32)
SIGN, GRADE = (AMOUNT > 0).astype(np.int64), np.digitize(AMOUNT, [-1, 1])
NAME = np.array(["low", "middle", "high"])[GRADE]
GAPS = np.where(_random.random(X.shape) < 0.1, np.nan, X)
WORDS = ["the", "Quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog."]
TEXTS = np.array([" ".join(_random.choice(WORDS, 6)) for _ in X], object)

PIPELINES = {
    "logistic": ([preprocessing.StandardScaler(), linear_model.LogisticRegression()], X, NAME),
    "binary logistic": ([preprocessing.Normalizer(), linear_model.LogisticRegression()], X, SIGN),
    "ridge": ([preprocessing.PolynomialFeatures(), decomposition.PCA(4), linear_model.Ridge()], X, AMOUNT),
    "tree": ([impute.SimpleImputer(), tree.DecisionTreeClassifier()], GAPS, SIGN),
    "forest": ([ensemble.RandomForestClassifier(20)], X, NAME),
    "integer features": ([ensemble.ExtraTreesClassifier(5)], (X * 9).astype(np.int64), GRADE),
    "forest regression": ([ensemble.RandomForestRegressor(20)], X, AMOUNT),
    "boosting": ([ensemble.GradientBoostingClassifier(n_estimators=10)], X, GRADE),
    "binary boosting": ([ensemble.GradientBoostingClassifier(n_estimators=10)], X, SIGN),
    "adaboost": ([ensemble.AdaBoostClassifier(n_estimators=4)], X, GRADE),
    "isolation": ([ensemble.IsolationForest(n_estimators=3)], X, None),
    "svc": ([svm.SVC(probability=True)], X, GRADE),
    "svc margins": ([svm.SVC(kernel="poly")], X, GRADE),
    "binary svc": ([feature_selection.SelectKBest(k=3), svm.SVC()], X, SIGN),
    "linear svc": ([svm.LinearSVC()], X, SIGN),
    "svr": ([svm.SVR()], X, AMOUNT),
    "one class": ([svm.OneClassSVM(nu=0.3)], X, None),
    "calibrated": ([CalibratedClassifierCV(svm.LinearSVC(), cv=2)], X, GRADE),
    "neighbours": ([neighbors.KNeighborsClassifier()], X, GRADE),
    "k-means": ([cluster.KMeans(3)], X, None),
    "bayes": ([preprocessing.Binarizer(), naive_bayes.BernoulliNB()], X, NAME),
    "perceptron": ([neural_network.MLPClassifier([8], max_iter=20)], X, GRADE),
    "text": ([TfidfVectorizer(ngram_range=(1, 2)), linear_model.LogisticRegression()], TEXTS, SIGN),
}


def check(model, feeds):
    expected = on_ort(model, feeds)
    for engine in ("interpreted", "compiled"):
        assert_same(run(engine, model, feeds, native=False), expected, 1e-4)


@pytest.mark.parametrize("name", PIPELINES)
def test_pipeline(name):
    steps, x, y = PIPELINES[name]
    np.random.seed(0)
    pipeline = make_pipeline(*steps) if steps[1:] else steps[0]
    pipeline.fit(x[:80], None if y is None else y[:80])
    textual = {
        "options": {TfidfVectorizer: {"locale": "C"}},
        "initial_types": [("X", StringTensorType([None]))],
    }
    options = textual if x is TEXTS else {"X": x[:1]}
    check(to_onnx(pipeline, target_opset={"": 18, "ai.onnx.ml": 3}, **options), {"X": x[80:]})


def test_columns_of_mixed_types():
    columns = compose.ColumnTransformer(
        [
            ("kind", preprocessing.OneHotEncoder(handle_unknown="ignore"), [0]),
            ("rank", preprocessing.OrdinalEncoder(), [0]),
            ("size", preprocessing.RobustScaler(), [1]),
        ]
    )
    table = np.array([NAME, X[:, 0]], object).T
    table[:, 1] = X[:, 0]
    pipeline = make_pipeline(columns, ensemble.RandomForestRegressor(5, random_state=0)).fit(table, AMOUNT)
    types = [("kind", StringTensorType([None, 1])), ("size", FloatTensorType([None, 1]))]
    check(to_onnx(pipeline, initial_types=types), {"kind": table[:, :1], "size": X[:, :1]})


def test_a_dict_as_input():
    rows = [{"a": float(a), "b" if b > 0 else "c": float(b)} for a, b in X[:, :2]]
    pipeline = make_pipeline(feature_extraction.DictVectorizer(), linear_model.Ridge()).fit(rows, AMOUNT)
    kind = DictionaryType(StringTensorType([1]), FloatTensorType([]))
    check(to_onnx(pipeline, initial_types=[("row", kind)]), {"row": rows[0]})
