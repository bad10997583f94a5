"""Fuzz the parsers with atheris: `make fuzz`, or `python tests/fuzz.py SECONDS [NAME...]`.

An input must give a result or a `SpanboxError`, within 10 seconds and 2 GB. Kernels are compiled with bounds checks,
so an index that reaches one unchecked is an `IndexError`. Inputs that fail are kept in `.fuzz/`.
"""

import contextlib
import importlib
import os
import pkgutil
import subprocess
import sys
import warnings
from pathlib import Path

WORK = Path(__file__).parents[1].absolute() / ".fuzz"


def fuzz(name, seconds):
    import atheris

    packages = ["spanbox.io", "spanbox.formats"]
    modules = ["spanbox.boost.vec_file", "spanbox.boost.bin_file", "spanbox.data.decisions"]
    with atheris.instrument_imports(include=[*packages, *modules]):
        import spanbox

        for package in packages:
            for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
                importlib.import_module(module.name)
        for name_of_module in modules:
            importlib.import_module(name_of_module)
    import parsers

    (corpus := WORK / name.replace("/", "-") / "corpus").mkdir(parents=True, exist_ok=True)
    os.chdir(corpus.parent)
    (scratch := Path("scratch")).mkdir(exist_ok=True)
    os.chdir(scratch)
    parsers.prepare()
    (corpus / "sample").write_bytes(sample := parsers.sample(name))
    parsers.use(name, sample)  # compiles, outside the time limit
    warnings.simplefilter("error", RuntimeWarning)

    def one(data):
        with contextlib.suppress(spanbox.SpanboxError):
            parsers.use(name, data)

    words = ["1e308", "1e999", "nan", "inf", "-1", "2000000000", "9999999999999999999999", "1e-320", "null", "[]"]
    Path("words.dict").write_text("".join(f'"{word}"\n' for word in words))
    limits = ["-timeout=10", "-rss_limit_mb=2048", f"-max_total_time={seconds}", "-print_final_stats=1"]
    atheris.Setup(["fuzz", str(corpus), "-dict=words.dict", f"-artifact_prefix={corpus.parent}/", *limits], one)
    atheris.Fuzz()


def main(seconds, *names):
    if os.environ.get("NUMBA_BOUNDSCHECK"):
        return fuzz(*names, seconds)
    import parsers

    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(WORK / "kernels")}
    failed = False
    for name in names or (*parsers.SAMPLES, *parsers.MODELS, *parsers.NETWORKS):
        ran = subprocess.run(
            [sys.executable, __file__, seconds, name], env=checked, capture_output=True, errors="replace"
        )
        lines = (ran.stderr + ran.stdout).splitlines()
        shown = lines[-25:] if ran.returncode else [line for line in lines if line.startswith("Done")]
        print(f"{name}:", *shown, sep="\n  ", flush=True)
        failed |= ran.returncode != 0
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
