import pytest

pytestmark = pytest.mark.slow

GRAPH = """g (float[batch, n] x, float[batch, 1] level, int64 rate)
=> (float[batch, n] y, float[batch, 1] top) {
    y = Add(x, level)
    axes = Constant<value_ints = [1]>()
    top = ReduceMax(y, axes)
}"""


def test_options_reach_the_library(argand_command, model_file, tmp_path):
    options = "--name mixer --cpu native --fix batch=2 --state level=top --shape x=2x10 --shape x=2x30"
    printed = argand_command(
        "build", model_file(GRAPH), "rate=8000", "-o", "out", *options.split()
    ).succeeded()
    for line in (
        "'x' float32[2, n]",
        "'level' <- 'top'",
        "serves  n = 10",
        "serves  n = 30",
        "serves  any n",
    ):
        assert line in printed
    assert sorted(path.name for path in (tmp_path / "out" / "lib").glob("lib*")) == [
        "libmixer.a",
        "libmixer.so",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--fix batch=many", "one number; not 'many'"),
        (
            "--shape n=1 --shape n=2 --shape n=3 --shape batch=1 --shape batch=2",
            "give 'batch' once, or 3 times",
        ),
        ("--compiler no-such-cc", "'no-such-cc' was not found. Install Argand's"),
    ],
)
def test_a_mistake_is_one_message(options, message, argand_command, model_file, tmp_path):
    assert message in argand_command("build", model_file(GRAPH), "-o", "out", *options.split()).failed()
    assert not (tmp_path / "out").exists()
