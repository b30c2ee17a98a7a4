import json
from pathlib import Path

import pytest
from gate_models import measurements, model_that_is, save, save_data, statuses

from rnncert.certify.gate.checking import check
from rnncert.certify.gate.policy import read_policy
from rnncert.cli.main import main
from rnncert.models import InputError

BASIC = 'models = ["models/*.onnx"]\ninput-range = "-1:1"\n'


def write(text, name="rnncert.toml"):
    Path(name).write_text(text, encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("rnncert.toml", ""),
        ("rnncert.toml", "[tool.rnncert]\n"),
        ("pyproject.toml", "[project]\n[tool.rnncert]\n"),
    ],
)
def test_bare_check_runs_the_policy(name, header):
    save("models/a.onnx")
    write(header + BASIC, name)
    assert main(["check", "--json", "out.json"]) == 0
    document = json.loads(Path("out.json").read_text())
    assert document["policy"]["path"] == name
    assert [(m["verdict"], m["input_range_source"]) for m in document["models"]] == [("proved", "policy")]


def test_paths_are_relative_to_the_policy(monkeypatch, project):
    save("models/a.onnx")
    save_data("test.csv", measurements(model_that_is("proved")))
    Path("q.csv").write_text("1,1,1\n")
    write(
        BASIC + 'data = "test.csv"\nmin-fit = 80\ncertificate = "evidence"\n'
        'nmpc-q = "q.csv"\nnmpc-r = 1\nnmpc-s = [2, 2, 2]\n'
    )
    monkeypatch.chdir("models")
    (checked,) = check().models
    assert checked.passed
    assert statuses(checked)["fit"] == statuses(checked)["nmpc-design"] == "passed"
    assert (project / "evidence/models/a.onnx.cert.json").is_file()


def test_groups_inherit_and_override():
    for name in ("a", "b", "draft"):
        save(f"models/{name}.onnx")
    write(
        'input-range = [-1, 1]\nmax-lambda = 0.9\nexclude = "**/draft*"\nnonlinearity = "tanh"\n'
        '[[group]]\nmodels = "models/*.onnx"\n'
        '[[group]]\nmodels = ["models/b.onnx"]\ninput-range = [[0, 0.5]]\nlayer = "gru"\n'
    )
    found = read_policy("rnncert.toml").models()
    assert [(path.name, s.input_range, s.max_lambda, s.options.layer) for path, s in found] == [
        ("a.onnx", "-1:1", 0.9, None),
        ("b.onnx", "-1:1", 0.9, None),
        ("b.onnx", "0:0.5", 0.9, "gru"),
    ]
    assert {settings.options.nonlinearity for _, settings in found} == {"tanh"}


def test_a_named_model_keeps_its_policy_unless_a_flag_overrides_it():
    save("models/a.onnx")
    write(BASIC + "max-lambda = 0.1\n")
    assert main(["check", "models/a.onnx"]) == 1
    assert main(["check", "models/a.onnx", "--max-lambda", "0.9"]) == 0
    write(BASIC + 'seed = 3\nrequire = "statistical"\n')
    for flags, expected in (([], (3, "statistical")), (["--seed=0", "--require=proved"], (0, "proved"))):
        assert main(["check", "--json=out.json", *flags]) == 0
        (entry,) = json.loads(Path("out.json").read_text())["models"]
        assert (entry["seed"], entry["require"]) == expected
    write(BASIC + "max-lambda = 0.1\n")
    assert main(["check", "models/a.onnx", "--no-policy", "--input-range", "-1:1"]) == 0


def test_a_model_outside_the_policy_borrows_nothing_from_it():
    save("other.onnx")
    write(BASIC)
    with pytest.raises(InputError, match="No input range"):
        check("other.onnx")
    with pytest.raises(InputError, match="does not cover other"):
        check("other.onnx", policy="rnncert.toml")
    assert check("other.onnx", (-1, 1)).policy is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASIC + "max_lambda = 0.9", "Unknown key `max_lambda`. Did you mean `max-lambda`?"),
        (BASIC + "[[groups]]", "Did you mean `group`?"),
        (BASIC + "[zzz]", "The keys are around, beta,"),
        (BASIC + '[[group]]\nmodels = "models/*"\nmin-fitt = 80', "Group 1: Unknown key `min-fitt`"),
        (BASIC + "[[group]]\nmax-gain = 1", "Group 1: It names no models"),
        (BASIC + '[group]\nmodels = "models/*"', "double brackets"),
        ('models = ["models/*.onnx", "gone/*.onnx"]', "no file matches 'gone/*.onnx'"),
        (BASIC + 'exclude = "**/*.onnx"', "outside `exclude`"),
        ('[[models]]\npath = "a"', "use [[group]]"),
        ('input-range = "-1:1"', "names no models"),
        ("input-range = -1:1", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ('models = "models/*"\ninput-range = "1:-1"', "reversed"),
        ('models = "models/*"\ninput-range = 1', "Cannot read the input range"),
        ('models = "models/*"\ninput-range = {low = 0, high = 1}', "Cannot read the input range"),
        (BASIC + 'require = "refuted"', 'Give "proved" or "statistical"'),
        (BASIC + 'max-lambda = "0.9"', "`max-lambda` cannot be '0.9'"),
        (BASIC + "max-lambda = 99", "up to 1"),
        (BASIC + "max-gain = nan", "`max-gain` cannot be nan"),
        (BASIC + "max-gain = true", "`max-gain` cannot be True"),
        (BASIC + 'data = "d.csv"\nmin-fit = 0.8', "80 for 80%"),
        (BASIC + "min-fit = 80", "needs measurements"),
        (BASIC + '[data]\nfile = "d.csv"', "`data` must be a path"),
        (BASIC + "nmpc-q = 1", "Give all three"),
        (BASIC + "layer = 1", "in quotes"),
        (BASIC + 'nonlinearity = "gelu"', "cannot be 'gelu'"),
        ("", "empty"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_bad_policy_ends_in_one_message(text, message, capsys):
    save("models/a.onnx")
    write(text)
    assert main(["check"]) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert message in printed.err
    assert printed.err.count("\n") == 1


def test_a_policy_saved_on_windows():
    save("models/a.onnx")
    Path("rnncert.toml").write_text(BASIC, encoding="utf-8-sig", newline="\r\n")
    assert read_policy("rnncert.toml").groups[0].settings.input_range == "-1:1"
    Path("rnncert.toml").write_text(BASIC, encoding="utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        check()


def test_no_policy_and_two_policies_are_errors():
    write("[project]\n", "pyproject.toml")
    with pytest.raises(InputError, match="there is no policy"):
        check()
    write(BASIC)
    write("[tool.rnncert]\n" + BASIC, "pyproject.toml")
    with pytest.raises(InputError, match=r"Both rnncert\.toml and pyproject\.toml"):
        check()
