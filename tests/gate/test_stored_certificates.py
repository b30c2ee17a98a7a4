import json
from pathlib import Path

import pytest
from gate_models import elman, model_that_is, save, statuses

from rnncert.certify import verdict
from rnncert.certify.gate.checking import check
from rnncert.certify.stored import verify
from rnncert.models import InputError


def run(input_range="-1:1", **settings):
    return check("a.onnx", input_range, certificate="a.json", **settings).models[0]


@pytest.mark.parametrize("kind", ["proved", "refuted"])
def test_a_matching_certificate_is_verified_and_not_searched_for(kind, monkeypatch):
    save("a.onnx", kind)
    first, written = run(), Path("a.json").stat().st_mtime_ns
    monkeypatch.delattr(verdict, "check_model")
    second = run()
    assert (first.certificate_file.action, second.certificate_file.action) == ("written", "verified")
    for name in ("verdict", "constants", "lambda_min", "nu", "method", "advice"):
        assert getattr(first.result, name) == getattr(second.result, name)
    assert Path("a.json").stat().st_mtime_ns == written
    assert sorted(path.name for path in Path().glob("a.*")) == ["a.json", "a.onnx"]


def edit_certificate(**changes):
    Path("a.json").write_text(json.dumps(json.loads(Path("a.json").read_text()) | changes))


@pytest.mark.parametrize(
    ("change", "input_range", "reason"),
    [
        (lambda: save("a.onnx", elman([[1.0]], [[0.5]])), "-1:1", "other weights"),
        (lambda: None, "-2:2", "input range -1:1"),
        (lambda: edit_certificate(gain=1e-6), "-1:1", "does not hold"),
        (lambda: edit_certificate(format=99), "-1:1", "cannot be read"),
    ],
)
def test_a_stale_certificate_is_reported_and_kept(change, input_range, reason):
    save("a.onnx")
    run()
    change()
    former = Path("a.json").read_bytes()
    found = run(input_range)
    assert found.passed
    assert statuses(found)["certificate"] == "warning"
    assert reason in found.certificate_file.stale
    assert found.certificate_file.set_aside.read_bytes() == former
    assert verify("a.json", "a.onnx").holds


def test_a_proof_does_not_carry_over_to_an_unstable_model_with_a_forged_hash():
    save("a.onnx", elman([[0.1]], [[0.5]]))
    run()
    save("a.onnx", "refuted")
    edit_certificate(model_hash=check("a.onnx", "-1:1").result.model.digest)
    found = run()
    assert found.verdict == "refuted"
    assert "does not hold" in found.certificate_file.stale


def test_without_new_evidence_the_stale_file_stays():
    save("a.onnx")
    run()
    former = Path("a.json").read_bytes()
    save("a.onnx", "statistical")
    assert statuses(run())["certificate"] == "warning"
    assert Path("a.json").read_bytes() == former


def test_a_stored_narrower_claim_never_passes():
    save("a.onnx", "statistical")
    run(around="0")
    assert verify("a.json", "a.onnx").around is not None
    narrow = json.loads(Path("a.json").read_text())["input_range"]
    assert not run().passed
    assert run(narrow).certificate_file.action != "verified"


def test_a_tighter_limit_gets_a_new_search():
    save("a.onnx")
    usual = run().result
    limit = (usual.lambda_min + usual.constants.rate) / 2
    assert run(max_lambda=limit).passed
    assert run(max_lambda=limit).certificate_file.action == "verified"


def test_another_file_is_never_taken_for_a_certificate():
    save("a.onnx")
    Path("a.json").write_text('{"my": "notes"}')
    with pytest.raises(InputError, match="not a certificate"):
        run()
    assert Path("a.json").read_text() == '{"my": "notes"}'


@pytest.mark.parametrize(
    ("store", "names"),
    [
        ("evidence", ["evidence/one/m.onnx.cert.json", "evidence/two/m.onnx.cert.json"]),
        ("c.json", ["c.one.m.onnx.json", "c.two.m.onnx.json"]),
    ],
)
def test_several_models_get_a_certificate_each(store, names):
    models = [save("one/m.onnx"), save("two/m.onnx", model_that_is("refuted"))]
    check(models, "-1:1", certificate=store)
    assert [verify(name, model).result.verdict for name, model in zip(names, models, strict=True)] == [
        "proved",
        "refuted",
    ]


def test_two_checks_may_not_share_a_certificate():
    save("a.onnx")
    groups = "".join(f'[[group]]\nmodels = "a.onnx"\ninput-range = "{ends}"\n' for ends in ("0:1", "0:2"))
    Path("rnncert.toml").write_text(f'certificate = "evidence"\n{groups}')
    with pytest.raises(InputError, match="would share the certificate"):
        check()
