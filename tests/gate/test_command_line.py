import json
import os
import pty
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from gate_models import elman, measurements, model_that_is, save, save_data
from random_models import random_model

from rnncert.certify.gate.settings import Settings
from rnncert.cli import check as check_command
from rnncert.cli.main import COMMANDS, main
from rnncert.models.errors import NotCertified
from rnncert.models.loading import load
from rnncert.models.options import ReadOptions

CHECK = ["check", "a.onnx", "--input-range", "-1:1"]
KEYS = {"path", "verdict", "scope", "method", "nu", "mu", "lambda", "gain", "lambda_min", "lambda_lower"}
PROGRAM = [sys.executable, "-m", "rnncert.cli.main"]


def read_json(path="out.json"):
    return json.loads(Path(path).read_text(), parse_constant=pytest.fail)


def test_a_proof_in_plain_words(capsys):
    save("a.onnx")
    assert main([*CHECK, "--json", "out.json"]) == 0
    (entry,), text = read_json()["models"], " ".join(capsys.readouterr().out.split())
    assert read_json()["format"] == 1
    assert all(entry[key] is not None for key in KEYS)
    steps = entry["settling_steps"]
    assert entry["mu"] * entry["lambda"] ** steps <= 0.01 < entry["mu"] * entry["lambda"] ** (steps - 1)
    assert text.startswith("PROVED: a.onnx is δISS for inputs in [-1, 1].")
    for words in (
        f"99% of an initial error within {steps} steps",
        entry["file_sha256"],
        "Accuracy was not checked",
    ):
        assert words in text


@pytest.mark.parametrize(
    ("verdict", "flags", "code"),
    [
        ("refuted", ["--require=statistical"], 1),
        ("statistical", [], 1),
        ("statistical", ["--require=statistical"], 0),
    ],
)
def test_exit_codes(verdict, flags, code, capsys):
    save("a.onnx", verdict)
    assert main([*CHECK, *flags]) == code
    text = capsys.readouterr().out
    assert text.startswith(verdict.upper())
    assert "its largest term" in text
    assert "rnncert repair" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "gone.onnx", "--input-range=-1:1"], "gone.onnx: Cannot open"),
        (["check", "a.onnx"], "No input range"),
        (["check", "a.onnx", "--input-range", "1:-1"], "reversed"),
        (["check", "a.onnx", "--input-range", "1:1"], "empty"),
        (["check", "a.onnx", "--input-range", ""], "Cannot read the input range"),
        (["check", "a.onnx", "--input-range", "0:1,0:1"], "2 intervals"),
        ([*CHECK, "--require", "unknown"], "--require"),
        ([*CHECK, "--jobs", "0"], "`jobs` cannot be 0"),
        ([*CHECK, "--min-fit", "good"], "--min-fit"),
        ([*CHECK, "--data", "gone.csv"], "gone.csv"),
        ([*CHECK, "--policy", "gone.toml"], "gone.toml"),
        ([*CHECK, "--json", "a.onnx"], "is being read"),
        ([*CHECK, "--json", "x", "--html", "x"], "another output"),
        ([*CHECK, "--certificate", "a.onnx"], "not a certificate"),
        ([*CHECK, "--frobnicate"], "No such option"),
        (["verify", "a.onnx", "a.onnx"], "not a valid certificate"),
        (["verify", "a.onnx", "c.json"], "The certificate comes first"),
        ([*CHECK, "--json", "-"], "Name a file"),
        (["chek"], "Did you mean 'check'?"),
        (["--", "check"], "command first"),
        ([], "Usage"),
    ],
)
def test_could_not_check(arguments, message, capsys):
    before = save("a.onnx").read_bytes()
    assert main(arguments) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.count(message) == 1
    assert "Internal error" not in printed.err
    assert Path("a.onnx").read_bytes() == before


def test_an_unreadable_model_still_has_its_entry():
    assert main([*CHECK, "--json", "out.json"]) == 2
    (entry,) = read_json()["models"]
    assert entry.keys() >= KEYS
    assert (entry["verdict"], entry["status"]) == (None, "error")


@pytest.mark.parametrize(
    ("failure", "code", "message"),
    [
        (KeyError("x"), 2, "Internal error (KeyError"),
        (KeyboardInterrupt(), 130, "Interrupted"),
        (NotCertified("No proof."), 1, "No proof."),
    ],
)
def test_crashes_and_interrupts_show_no_traceback(failure, code, message, monkeypatch, capsys):
    def fail(*_, **__):
        raise failure

    monkeypatch.setattr(check_command, "check", fail)
    assert main(CHECK) == code
    assert capsys.readouterr().err.startswith(message)


def test_a_part_is_named_on_the_first_line_and_verify_remembers_it(capsys):
    layer = load(save("a.onnx", random_model("stack", scale=0.2))).layers[0]
    assert main([*CHECK, "--layer", layer, "--certificate", "c.json"]) == 0
    assert f"only the part {layer}" in capsys.readouterr().out.splitlines()[0]
    assert main(["verify", "c.json", "a.onnx"]) == 0
    assert f"only the part {layer}" in capsys.readouterr().out.splitlines()[0]


@pytest.mark.parametrize("verdict", ["proved", "refuted"])
def test_verify_accepts_evidence_for_its_own_model_only(verdict, capsys):
    save("a.onnx", verdict)
    save("b.onnx", elman([[1.0]], [[0.5]]))
    main([*CHECK, "--certificate", "c.json"])
    assert main(["verify", "c.json", "a.onnx", "--json", "out.json"]) == 0
    assert read_json()["verdict"] == verdict
    capsys.readouterr()
    assert main(["verify", "c.json", "b.onnx", "--json", "out.json"]) == 1
    assert capsys.readouterr().out.startswith("REJECTED")
    assert read_json()["verdict"] is None


def test_the_reported_command_reproduces_the_result():
    save("a b.onnx")
    save_data("d.csv", measurements(model_that_is("proved")))
    flags = [
        "--data=d.csv",
        "--min-fit=80%",
        "--max-gain=9",
        "--nmpc-q=1,1,2",
        "--nmpc-r=1",
        "--nmpc-s=3",
        "--seed=4",
    ]
    assert main(["check", "a b.onnx", "--input-range=-0.9:1", *flags, "--json=out.json"]) == 0
    assert main([*read_json()["command"][1:], "--json=again.json"]) == 0
    assert read_json("again.json") == read_json()


def test_every_setting_is_a_flag(capsys):
    assert main(["check", "--help"]) == 0
    text = capsys.readouterr().out
    names = {*Settings.model_fields, *(field.name for field in fields(ReadOptions))} - {"options"}
    assert [name for name in names if f"--{name.replace('_', '-')} " not in text] == []


@pytest.mark.parametrize("command", [*COMMANDS, "--version"])
def test_help(command, capsys):
    assert main([command, "--help"]) == 0
    assert "rnncert" in capsys.readouterr().out


def test_a_plain_check_stays_light_and_survives_an_ascii_terminal():
    name = "[red]\x1b[2J\nPROVED é.onnx"
    save(name)
    script = "import sys; from rnncert.cli.main import main; main(); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", script, "check", name, "--input-range", "-1:1"],
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        encoding="ascii",
    )
    assert done.stdout.startswith(r"PROVED: [red]\x1b[2J\nPROVED \xe9.onnx is dISS")
    assert "lambda = " in done.stdout
    assert not {"pandas", "matplotlib", "jinja2", "cvxpy", "torch", "rich"} & set(done.stderr.split())


def test_progress_shows_on_a_terminal_and_a_closed_pipe_keeps_the_exit_code():
    save("a.onnx")
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    process = subprocess.Popen(
        [*PROGRAM, *CHECK, "--json=out.json"], stdout=subprocess.PIPE, stderr=terminal, env=environment
    )
    process.stdout.close()
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as reader:
        try:
            while chunk := reader.read(4096):
                shown += chunk
        except OSError:
            pass  # Linux ends a closed terminal with an error.
    assert process.wait() == 0
    assert read_json()["passed"]
    assert b"%" in shown
    assert b"Error" not in shown
