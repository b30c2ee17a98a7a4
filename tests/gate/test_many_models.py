import json
import pickle
import socket
from concurrent.futures import Executor, Future
from pathlib import Path

import numpy as np
import pytest
from gate_models import elman, measurements, model_that_is, save, save_data

from rnncert.certify import accuracy, verdict
from rnncert.certify.gate import workers
from rnncert.certify.gate.checking import check
from rnncert.models import InputError
from rnncert.reports import html, markdown, to_html, to_json, to_markdown, to_text


@pytest.fixture
def run():
    save("a.onnx")
    Path("b.onnx").write_text("not a model")
    save("c.onnx", "refuted")
    save_data("d.csv", measurements(model_that_is("proved")))
    return lambda **where: check(["*.onnx"], "-1:1", data="d.csv", **where)


def test_one_unreadable_model_does_not_hide_the_others(run):
    result = run()
    assert [(model.verdict, model.status) for model in result.models] == [
        ("proved", "passed"),
        (None, "error"),
        ("refuted", "failed"),
    ]
    assert result.exit_code == 2
    assert not result


def test_an_internal_error_in_one_model_does_not_either(run, monkeypatch):
    search = verdict.check_model
    monkeypatch.setattr(
        verdict,
        "check_model",
        lambda model, *a, **k: search(model, *a, **k) if model.state_size > 1 else 1 / 0,
    )
    first, _, last = run().models
    assert first.passed
    assert last.error.startswith("c.onnx: Internal error (ZeroDivisionError")


def test_a_lost_worker_is_an_error(run):
    class Losing(Executor):
        def submit(self, *_):
            future = Future()
            future.set_exception(OSError("killed"))
            return future

    assert "worker stopped" in run(executor=Losing()).models[0].error


@pytest.mark.parametrize("many", [2, 24])
def test_processes_give_the_same_results(run, many, monkeypatch):
    monkeypatch.setattr(workers, "MANY", many)
    assert to_json(run(jobs=2)) == to_json(run())


def test_dask_gives_the_same_results(run):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as cluster:
        result = run(scheduler=cluster.scheduler_address)
        assert cluster.workers[0].state.executed_count == 2
    assert json.loads(to_json(result)) == json.loads(to_json(run()))


def test_a_scheduler_that_does_not_answer(run, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved, pytest.raises(InputError, match="Cannot reach a Dask scheduler"):
        reserved.bind(("127.0.0.1", 0))
        run(scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")


@pytest.mark.parametrize("models", [["*.pt"], []])
def test_no_models_is_not_a_pass(models):
    with pytest.raises(InputError, match=r"No file matches|is empty"):
        check(models, "-1:1")


def test_names_that_look_like_globs_and_repeats():
    save("run[1].onnx", elman([[1.0]], [[0.5]]))
    assert [model.name for model in check(["run[1].onnx", "./run[1].onnx"], "-1:1").models] == ["run[1].onnx"]


def test_progress_only_moves_forward_across_models(run):
    shares = []
    run(progress=lambda task, share: shares.append((task, share)))
    first = [share for task, share in shares if task.startswith("a.onnx")]
    last = [share for task, share in shares if task.startswith("c.onnx")]
    assert 0 <= min(first) <= max(first) <= 0.5 <= min(last) <= max(last) <= 1


def test_the_text_puts_the_worst_first_and_names_it_last(run):
    lines = to_text(run()).splitlines()
    leads = [line.split(":")[0] for line in lines if ".onnx" in line and not line.startswith(" ")]
    assert leads == ["ERROR", "REFUTED", "PROVED", "Not passed"]
    assert lines[-1] == "Not passed: b.onnx, c.onnx."


def test_only_the_worst_models_are_plotted(run, monkeypatch):
    monkeypatch.setattr(html, "MOST_PLOTTED", 1)
    page = to_html(run())
    assert ('data-plot="counterexample"' in page, 'data-plot="decay"' in page) == (True, False)
    assert page.count("<h3>Evidence") == 2


def test_only_the_worst_models_have_details_in_markdown(run, monkeypatch):
    monkeypatch.setattr(markdown, "MOST_DETAILED", 2)
    lines = to_markdown(run()).splitlines()
    assert [line.split()[-1] for line in lines if line.startswith("###")] == ["b.onnx", "c.onnx"]
    assert any(line.startswith("| a.onnx") for line in lines)


def test_shared_data_are_read_once_and_not_kept_for_each_model(monkeypatch):
    reads, read = [], accuracy.read_signals
    monkeypatch.setattr(accuracy, "read_signals", lambda *a, **k: reads.append(a) or read(*a, **k))
    plain = [elman([[1.0]], [[weight]]) for weight in (0.1, 0.2, 0.3)]
    renamed = plain[0].with_info(output_names=("z",))
    signal = np.sin(np.arange(100_000.0))
    result = check(iter([*plain, renamed]), "-1:1", data={"u": signal, "y": np.tanh(signal), "z": -signal})
    assert len(reads) == 2
    assert [model.accuracy.outputs[0].fit > 0 for model in result.models] == [True, True, True, False]
    assert len(pickle.dumps([model.accuracy for model in result.models])) < signal.nbytes


def test_an_interrupted_run_keeps_the_certificates_that_it_found(run):
    def interrupt(task, share):
        if task.startswith("c.onnx"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(certificate="evidence/", progress=interrupt)
    assert [path.name for path in Path("evidence").iterdir()] == ["a.onnx.cert.json"]
