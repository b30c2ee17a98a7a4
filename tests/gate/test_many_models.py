import json
import socket
from concurrent.futures import Executor, Future
from pathlib import Path

import pytest
from gate_models import elman, measurements, model_that_is, save, save_data

from rnncert.certify import verdict
from rnncert.certify.gate import workers
from rnncert.certify.gate.checking import check
from rnncert.models import InputError
from rnncert.reports import to_json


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
