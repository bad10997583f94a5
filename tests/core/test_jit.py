import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from inputs import write

import spanbox
from spanbox.core.machine_code import can_link

pytestmark = pytest.mark.skipif(not can_link(numba.__version__), reason="Numba keeps kernels")


def recall(shell="", **environment):
    """Run a command that needs a kernel. Whether it said that it compiles, and that the next run will too."""
    write("l.txt", "# 1\nv\n10\n1\n1\n1 2 6\n1\n1 1 1 2 6\n")
    line = ["sh", "-c", f'{shell} exec "$0" -m spanbox proposals recall l.txt --json', sys.executable]
    paths = {name: str(Path(path).absolute()) for name, path in environment.items()}
    ran = subprocess.run(line, env=os.environ | paths, capture_output=True, text=True, check=True)
    assert json.loads(ran.stdout)["ar_of_all"] == 1 and "later runs" not in ran.stderr
    return "Compiling kernels" in ran.stderr, "every run compiles; set NUMBA_CACHE_DIR" in ran.stderr


def test_a_first_run_says_that_it_compiles_and_survives_a_cache_that_cannot_be_written():
    runs = [recall(shell, NUMBA_CACHE_DIR="kernels") for shell in ("ulimit -f 0;", "", "")]
    assert runs == [(True, True), (True, False), (False, False)]


def test_an_install_that_cannot_be_written_uses_the_users_cache_folder():
    shutil.copytree(Path(spanbox.__file__).parent, "site/spanbox", ignore=shutil.ignore_patterns("__pycache__"))
    for package in list(Path("site").rglob("__init__.py")):
        write(package.with_name("__pycache__"), "")  # a file in a folder's place stops even root
    blocked = write("blocked", "")
    install = {"PYTHONPATH": "site", "NUMBA_CACHE_DIR": blocked}
    runs = [recall(**install, HOME=home, XDG_CACHE_HOME=home) for home in (blocked, "home", "home")]
    assert runs == [(True, True), (True, False), (False, False)]
    assert list(Path("home").rglob("*.kernel"))


KERNELS = """
import numpy as np
from helpers import scaled
from spanbox.core.jit import kernel

@kernel
def total(values):
    if len(values) > 9:
        raise ValueError("too many")
    result = np.zeros(1, values.dtype)
    for value in values.flat:
        result[0] += scaled(value)
    return result
"""


def totals(before="", after="", factor=2):
    """What a new process prints of a kernel's results, and whether it started Numba."""
    write("kernels.py", KERNELS)
    write("helpers.py", f"from spanbox.core.jit import inlined\n@inlined\ndef scaled(value): return {factor} * value")
    code = f"import sys, numpy as np\n{before}\nfrom kernels import total\nrows = np.arange(6).reshape(2, 3)\n"
    code += f"print(*(total(own)[0] for own in (rows, rows[:, ::2], rows / 4)), 'numba' in sys.modules)\n{after}"
    return subprocess.check_output([sys.executable, "-B", "-c", code], text=True).split()


def test_kept_kernels_run_without_numba_until_their_code_changes():
    assert totals() == ["30", "20", "7.5", "True"]
    fails = "try: total(np.zeros((10, 1)))\nexcept ValueError as error: print(error)\n"
    then_numba = "import numba; print(numba.njit(lambda: np.ones(2))().sum(), total(rows)[0])"
    assert totals(after=fails + then_numba) == ["30", "20", "7.5", "False", "too", "many", "2.0", "30"]
    assert totals(factor=4) == ["60", "40", "15.0", "True"]
    for file in Path("__pycache__").glob("*.kernel"):
        file.write_bytes(file.read_bytes()[:-99])
    assert totals(factor=4) == ["60", "40", "15.0", "True"]


def test_a_program_that_outlives_an_upgrade_leaves_no_old_code_for_the_new_source():
    upgrade = "import kernels; new = open('helpers.py').read().replace('2', '4'); open('helpers.py', 'w').write(new)"
    assert totals(upgrade)[0] == "30"
    assert totals(factor=4)[0] == "60"


@pytest.mark.parametrize("change", ["numba.__version__ = '0.99.0'", "platform.machine = lambda: 'aarch64'"])
def test_an_unknown_numba_or_platform_keeps_kernels_in_numbas_way(change):
    assert totals(f"import numba, platform; {change}") == ["30", "20", "7.5", "True"]
    assert {file.suffix for file in Path("__pycache__").iterdir()} == {".nbi", ".nbc"}
