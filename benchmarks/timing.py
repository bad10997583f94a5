"""Timing that every benchmark shares. Rivals take turns, and the best time of each counts."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
WORK = ROOT / "benchmarks" / ".work"
SPANBOX = (sys.executable, "-m", "spanbox")


def process(*arguments, folder=WORK):
    """Run a whole process, and return its peak memory in MB."""
    # A child's peak starts at its parent's size, so a small go-between starts it.
    code = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    code += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    WORK.mkdir(exist_ok=True)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "NO_ALBUMENTATIONS_UPDATE": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    ran = subprocess.run(
        [sys.executable, "-S", "-c", code, *map(str, arguments)],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    if ran.returncode:
        raise RuntimeError(ran.stderr)
    return int(ran.stdout) / 1024


def peer(module, function, *arguments, folder=WORK):
    """Run one of a benchmark's functions as a whole process."""
    code = f"import sys, benchmarks.{module} as m; m.{function}(*sys.argv[1:])"
    return process(sys.executable, "-c", code, *arguments, folder=folder)


def race(title, rivals, repeats=3, before=lambda: None):
    """Print each rival's time against the first's. A rival that returns a float is giving its peak memory."""
    best, memory = dict.fromkeys(rivals, float("inf")), {}
    for _ in range(repeats):
        for name, run in rivals.items():
            before()
            start = time.perf_counter()
            memory[name] = run()
            best[name] = min(best[name], time.perf_counter() - start)
    first = next(iter(best.values()))
    cells = [
        f"{name} {seconds:.4g} s ({seconds / first:.2f}x"
        + (f", {memory[name]:.0f} MB)" if type(memory[name]) is float else ")")
        for name, seconds in best.items()
    ]
    print(f"{title}: {'; '.join(cells)}", flush=True)
    return best
