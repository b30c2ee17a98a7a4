"""The pre-commit hook and the GitHub Action, with the real tools where they are installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from gate_models import save

yaml = pytest.importorskip("yaml")

ROOT = Path(__file__).parents[2]
SCRIPTS = Path(sys.executable).parent
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def run(*command, **variables):
    # Git's own variables would point at the repository whose hook runs these tests.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}", **variables}
    return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")


def test_the_hook_stops_an_unstable_model(tmp_path):
    pytest.importorskip("pre_commit")
    manifest, program = ROOT / ".pre-commit-hooks.yaml", (sys.executable, "-m", "pre_commit")
    home = {"PRE_COMMIT_HOME": str(tmp_path / "cache")}
    assert run(*program, "validate-manifest", manifest, **home).returncode == 0
    # The hook as published, but run from this environment in place of a fresh one.
    hooks = [hook | {"language": "system"} for hook in yaml.safe_load(manifest.read_text())]
    Path(".pre-commit-config.yaml").write_text(yaml.safe_dump({"repos": [{"repo": "local", "hooks": hooks}]}))
    Path("rnncert.toml").write_text('models = "*.onnx"\ninput-range = "-1:1"\n')
    save("a.onnx", "refuted")
    run("git", "init")
    run("git", "add", ".pre-commit-config.yaml", "rnncert.toml", "a.onnx")
    done = run(*program, "run", **home)
    assert done.returncode == 1
    assert "REFUTED: a.onnx" in done.stdout


def test_actionlint_accepts_the_action():
    if shutil.which("actionlint") is None:
        pytest.skip("actionlint is not on PATH")
    shutil.copy(ROOT / "action.yml", "action.yml")
    uses = [
        {"id": "gate", "uses": "./", "with": dict.fromkeys(ACTION["inputs"], "x")},
        *({"run": f'echo "${{{{ steps.gate.outputs.{name} }}}}"'} for name in ACTION["outputs"]),
    ]
    # actionlint reads only the metadata of a composite action, so its steps are also given as a workflow's.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    outputs = {name: output["value"] for name, output in ACTION["outputs"].items()}
    jobs = {
        "caller": {"runs-on": "ubuntu-latest", "steps": uses},
        "inside": {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"], "outputs": outputs},
    }
    Path(".github/workflows").mkdir(parents=True)
    Path(".github/workflows/gate.yml").write_text(
        yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": jobs})
    )
    done = run("actionlint")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_actions_script_passes_on_the_verdict_and_writes_the_summary(tmp_path):
    names = ["a model.onnx", "-$(touch ran).onnx"]
    save(names[0])
    save(names[1], "refuted")
    step = ACTION["runs"]["steps"][-1]
    variables = dict.fromkeys(step["env"], "") | {
        "RNNCERT": "rnncert",
        "MODELS": "\n".join(names) + "\n",
        "INPUT_RANGE": "-1:1",
        "REPORTS": "the reports",
        "GITHUB_OUTPUT": "output",
        "GITHUB_STEP_SUMMARY": "summary",
    }
    done = run("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"], **variables)
    assert done.returncode == 1, done.stderr
    assert Path("output").read_text().splitlines() == [
        "exit-code=1",
        f"report-directory={tmp_path / 'the reports'}",
    ]
    assert "1 passed, 1 did not pass" in Path("summary").read_text()
    assert sorted(os.listdir("the reports")) == ["junit.xml", "report.html", "report.json", "report.md"]
    assert not Path("ran").exists()
