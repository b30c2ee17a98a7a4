"""Run all benchmarks, or the named ones, each in its own process: `python benchmarks/run.py [NAME...]`."""

import subprocess
import sys
import time
from pathlib import Path


def main() -> int:
    scripts = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.py")) if path.stem != "run"}
    benchmarks = [name for name, path in scripts.items() if "\ndef main(" in path.read_text(encoding="utf-8")]
    if unknown := set(sys.argv[1:]) - set(benchmarks):
        sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose among {', '.join(benchmarks)}.")
    failures = 0
    for name in sys.argv[1:] or benchmarks:
        print(f"## {name}\n", flush=True)
        start = time.perf_counter()
        failed = subprocess.run([sys.executable, scripts[name]], check=False).returncode != 0
        print(f"{'Failed after' if failed else 'Took'} {time.perf_counter() - start:.0f} s.\n", flush=True)
        failures += failed
    return failures


if __name__ == "__main__":
    sys.exit(main())
