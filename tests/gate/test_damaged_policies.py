"""Whatever a policy file holds, reading it gives a policy or one message."""

from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from rnncert.certify.gate.policy import read_policy
from rnncert.certify.gate.settings import Settings
from rnncert.models import InputError

KEYS = [name.replace("_", "-") for name in Settings.model_fields] + ["models", "exclude", "group", "layer"]
SCALARS = [
    "nan",
    "inf",
    "-1",
    "0",
    "1e400",
    "9" * 30,
    "0.5",
    "true",
    '""',
    '"*"',
    '"1:1"',
    '"\\u0000"',
    "2020-01-01",
]
values = st.recursive(
    st.sampled_from(SCALARS),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.builds("{{{} = {}}}".format, st.sampled_from(KEYS), inner)
    ),
    max_leaves=5,
)


def read(contents):
    Path("rnncert.toml").write_bytes(contents)
    try:
        assert read_policy("rnncert.toml").groups
    except InputError as error:
        assert "rnncert.toml" in str(error)


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from(KEYS), values, max_size=2))
def test_any_value_under_any_key(table):
    read("".join(f"{key} = {value}\n" for key, value in ({"models": '["*.onnx"]'} | table).items()).encode())


@settings(max_examples=100)
@given(st.integers(0, 60), st.binary(max_size=4))
def test_damaged_bytes(position, junk):
    text = b'input-range = "-1:1"\n[[group]]\nmodels = ["*.onnx"]\nmin-fit = 80\n'
    read(text[:position] + junk + text[position + 1 :])


def test_deep_nesting():
    read(b"models = " + b"[" * 100_000)
