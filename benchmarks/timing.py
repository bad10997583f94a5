"""Timing that every benchmark shares. Rivals take turns, and the best time of each counts."""

import os
import sys
import time
from collections import namedtuple
from pathlib import Path

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
WORK = ROOT / "benchmarks" / ".work"
SPANBOX = (sys.executable, "-m", "spanbox")

Run = namedtuple("Run", "seconds megabytes messages")

# A child's peak memory starts at its parent's size, so a small go-between starts it.
_GO_BETWEEN = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def measured(*arguments, folder=WORK, **variables):
    """Run a whole process with these environment `variables`."""
    import subprocess  # here, since some peers' processes import this module

    WORK.mkdir(exist_ok=True)
    paths = os.pathsep.join(map(str, (ROOT, ROOT / "src")))
    environment = os.environ | {"PYTHONPATH": paths, "NO_ALBUMENTATIONS_UPDATE": "1"} | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    ran = subprocess.run(
        [sys.executable, "-S", "-c", _GO_BETWEEN, *map(str, arguments)],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    if ran.returncode:
        raise RuntimeError(ran.stderr)
    return Run(*map(float, ran.stdout.split()), ran.stderr)


def process(*arguments, folder=WORK):
    """Run a whole process, and return its peak memory in MB."""
    return measured(*arguments, folder=folder).megabytes


def calling(module, function, *arguments):
    """The command line that calls one of a benchmark's functions."""
    return sys.executable, "-c", f"import sys, benchmarks.{module} as m; m.{function}(*sys.argv[1:])", *arguments


def peer(module, function, *arguments, folder=WORK):
    """Run one of a benchmark's functions as a whole process."""
    return process(*calling(module, function, *arguments), folder=folder)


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
