"""Slips that a first-time user makes, and what the gate then says."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from gate_models import elman, measurements, model_that_is, save, save_data, statuses
from random_models import random_model

from rnncert.certify import check, design, export, reach
from rnncert.models import InputError
from rnncert.reports import to_html, to_text
from rnncert.reports.export import export_text

PROVED = model_that_is("proved")
TWO_INPUTS = random_model("gru_after", scale=0.3, inputs=2)


def test_a_range_in_the_plants_units_for_a_model_without_its_scaler_is_a_warning():
    torch.manual_seed(0)
    layer = torch.nn.RNN(1, 4)
    assert "saturation" not in statuses(check(layer, "-1:1").models[0])
    checked = check(layer, "300:340")
    assert checked.verdict == "proved"
    assert statuses(checked.models[0])["saturation"] == "warning"
    assert "scaler" in to_html(checked)
    assert to_text(checked).endswith("See the warning (saturation).")


def test_reach_and_design_note_a_saturated_model_too():
    model = elman([[1.0]], [[0.5]])
    for input_range, count in (("-1:1", 0), ("300:340", 1)):
        notes = *reach(model, input_range).notes, *design(model, input_range, q=1, r=1).notes
        assert sum("saturated" in note for note in notes) == 2 * count


def test_a_missing_column_in_a_file_that_is_not_utf_8_names_the_cause():
    save_data("log.csv", measurements(PROVED))
    Path("log.csv").write_bytes(Path("log.csv").read_bytes().replace(b"u,y", b"u,T (\xb0C)"))
    with pytest.raises(InputError, match="Save the file as CSV UTF-8"):
        check(PROVED, "-1:1", data="log.csv", inputs="u", outputs="T (°C)")


def test_data_that_miss_the_range_or_the_model_come_first_in_the_advice():
    data = measurements(PROVED)
    assert "Next:\n  - No sample lies in the input range" in to_text(check(PROVED, "1:2", data=data))
    shifted = data | {"y": data["y"] + 300}
    assert "Next:\n  - The model predicts worse" in to_text(check(PROVED, "-1:1", data=shifted))
    assert "Next:\n  - To keep the evidence" in to_text(check(PROVED, "-1:1", data=data))


def test_the_advice_to_repair_is_a_whole_command():
    text = to_text(check(save("a b.onnx", "refuted"), "-1:1"))
    assert "`rnncert repair 'a b.onnx' --input-range=-1:1 --output=twin.onnx`" in text


def test_a_pattern_passes_over_the_certificates_beside_the_models():
    model = save("models/a.onnx")
    for input_range in ("-1:1", "0:1"):
        assert check(model, input_range, certificate="models/a.onnx.cert.json")
    assert len(list(Path("models").iterdir())) == 3
    assert [one.name for one in check("models/*", "-1:1").models] == [str(model)]
    with pytest.raises(InputError, match="It is a certificate, not a model"):
        check("models/a.onnx.cert.json", "-1:1")


def test_a_space_between_intervals_is_refused_before_any_search():
    with pytest.raises(InputError, match="commas and no spaces"):
        check([save("a.onnx"), "3e2:340"], "0:1")


@pytest.mark.parametrize("kind", [pd.DataFrame, torch.tensor])
def test_a_range_may_be_any_array(kind):
    assert check(TWO_INPUTS, kind([[0, 1], [-1, 2]])).result.input_range.pairs() == [(0, 1), (-1, 2)]


def test_lows_and_highs_are_not_taken_for_two_intervals():
    samples = np.array([[0.0, 1.0], [2.0, 3.0]])
    with pytest.raises(InputError, match="zip"):
        check(TWO_INPUTS, (samples.min(axis=0), samples.max(axis=0)))


def test_an_export_takes_the_range_from_its_certificate_and_warns_of_saturation():
    model = elman([[1.0]], [[0.5]])
    done = export(model, to="c", warm_start=check(model, "300:340").result.certificate)
    assert done.passed and done.result.input_range.pairs() == [(300, 340)]
    assert "saturated" in export_text("model", export(model, "300:340", path="model.c"))


def test_columns_may_be_named_by_a_frames_index():
    frame = pd.DataFrame(measurements(PROVED))
    assert check(PROVED, "-1:1", data=frame, inputs=frame.columns[:1], outputs=frame.columns[1:], min_fit=80)


def test_a_bare_array_of_data_is_refused_as_what_it_is():
    with pytest.raises(InputError, match=r'^model 1: Cannot read data from a ndarray.*\{"u": '):
        check(PROVED, "-1:1", data=np.ones((9, 2)))
