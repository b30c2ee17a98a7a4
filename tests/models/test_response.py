import numpy as np
import pytest
from random_models import random_model

from rnncert.models import Box, InputError
from rnncert.models.response import simulate
from rnncert.models.simulation import rollout
from rnncert.models.state_files import read_state, write_state

MODEL = random_model("lstm", units=2, inputs=2)
INPUTS = np.random.default_rng(0).uniform(-1, 1, (20, 2))
COLUMNS = {"a": INPUTS[:, 0], "b": INPUTS[:, 1]}


def test_columns_are_taken_in_the_order_named():
    assert np.array_equal(simulate(MODEL, COLUMNS, "b,a").outputs, rollout(MODEL, INPUTS[:, ::-1]).outputs)


def test_a_run_goes_on_from_a_final_state():
    first = simulate(MODEL, INPUTS[:8])
    second = simulate(MODEL, INPUTS[8:], initial_state=first.final_state)
    np.testing.assert_allclose(np.vstack([first.outputs, second.outputs]), rollout(MODEL, INPUTS).outputs)


def test_each_experiment_starts_anew_and_is_numbered():
    lines = simulate(MODEL, [COLUMNS, COLUMNS], "a,b").csv().splitlines()
    assert lines[0] == "experiment,y1"
    assert [line.replace("1,", "2,", 1) for line in lines[1:21]] == lines[21:]


def test_names_stay_text():
    model = random_model("rnn", inputs=2, outputs=2).with_info(output_names=("=1+1", 'level, "top"\n'))
    assert simulate(model, INPUTS).csv().splitlines()[0] == '\'=1+1,"level, ""top"""'


def test_the_models_own_names_range_and_sample_time_are_used():
    model = MODEL.with_info(input_names=("a", "b"), input_range=Box([0, 0], [1, 1]), sample_time=1.0)
    outside, resampled = simulate(model, COLUMNS | {"Ts": 2}).notes
    assert "leave the model's range" in outside
    assert "sample time is 2" in resampled


@pytest.mark.parametrize(("inputs", "message"), [("a", "takes 2 input"), (None, "--inputs")])
def test_inputs_that_do_not_fit_are_refused(inputs, message):
    with pytest.raises(InputError, match=message):
        simulate(MODEL, COLUMNS, inputs)


@pytest.mark.parametrize("name", ["state.csv", "state.json"])
def test_a_state_file_reads_back_exactly(tmp_path, name):
    write_state(tmp_path / name, MODEL, INPUTS[:4, 0])
    assert np.array_equal(read_state(tmp_path / name, MODEL), INPUTS[:4, 0])


@pytest.mark.parametrize(
    "text",
    [
        *(
            "0,1,2,3",
            "0 1 2 3\n",
            "0\n1\n2\n3\n",
            "x\n0\n1\n2\n3\n",
            "x1;x2;x3;x4\n0;1,0;2;3",
            "[0, 1, 2, 3]",
        ),
        "lstm.c[0],lstm.c[1],lstm.h[0],lstm.h[1]\n2,3,0,1\n",
    ],
)
def test_state_files_as_people_write_them(tmp_path, text):
    (tmp_path / "state").write_text(text)
    assert read_state(tmp_path / "state", MODEL).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3", "has 3 values, but the model needs 4"),
        ("1,2\n3,4", "2 by 2"),
        ("[1, 2, 3, NaN]", "NaN"),
        ('{"x": 1}', "initial_state"),
        ("lstm.h[0],lstm.h[1],lstm.h[2],lstm.h[3]\n1,2,3,4", "state of this model"),
    ],
)
def test_state_files_that_do_not_fit(tmp_path, text, message):
    (tmp_path / "state").write_text(text)
    with pytest.raises(InputError, match=message):
        read_state(tmp_path / "state", MODEL)
