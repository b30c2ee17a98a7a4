"""A gate over 50 models, as a whole process: searching for certificates, and verifying stored ones."""

import json
import resource
import shutil
import statistics
import tempfile
from itertools import cycle, islice
from pathlib import Path

from timing import print_table, run_command, shared_folder

MODELS = 50
POLICY = 'models = ["models/*.onnx"]\ninput-range = "-1:1"\ncertificate = "certificates"\n'


def measure(folder: Path, action: str, repeats: int) -> list[float]:
    """The median wall seconds, CPU seconds and megabytes of runs in which every certificate met `action`."""
    runs = []
    for _ in range(repeats):
        if action == "written":
            shutil.rmtree(folder / "certificates", ignore_errors=True)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        run = run_command("check", "--policy", folder / "rnncert.toml", "--json", folder / "out.json")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        models = json.loads((folder / "out.json").read_text())["models"]
        if run.exit_code or [model["certificate"]["action"] for model in models] != [action] * MODELS:
            raise SystemExit(f"Not every model passed with its certificate {action}.")
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        runs.append((run.seconds, cpu, run.megabytes))
    return [statistics.median(column) for column in zip(*runs, strict=True)]


def main() -> None:
    cases = sorted((shared_folder() / "cases" / "provable").glob("*.onnx"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "models").mkdir()
        (folder / "rnncert.toml").write_text(POLICY)
        # Nothing is shared between the checks of two files, so copies cost what other models would.
        for number, case in enumerate(islice(cycle(cases), MODELS)):
            shutil.copyfile(case, folder / "models" / f"{number:02}-{case.name}")
        settings = {
            "searched, one process for each CPU": ("written", 1),
            "stored certificates verified": ("verified", 5),
        }
        rows = ([label, *measure(folder, *setting)] for label, setting in settings.items())
        print_table([f"{MODELS} models", "wall (s)", "CPU (s)", "largest process (MB)"], rows)


if __name__ == "__main__":
    main()
