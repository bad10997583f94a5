import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from inputs import write

import spanbox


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
    assert list(Path("home").rglob("*.nbc"))


@pytest.mark.parametrize(
    "upgrade",
    [
        "numba.__version__ = '0.99.0'",
        # The private method changes its name and its place, as it may in any release.
        "Cache._other = Cache._load_overload; del Cache._load_overload; "
        "Cache.load_overload = lambda self, signature, context: context.refresh() or self._other(signature, context)",
    ],
)
def test_kernels_run_when_numbas_private_parts_change(upgrade):
    code = f"import numba; from numba.core.caching import Cache; {upgrade}; from spanbox import Regions; "
    code += (
        "from spanbox.core.iou import best_iou; r = Regions.from_corners([0], [0], [[0, 2]]); print(*best_iou(r, r))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[0] [1.]\n"
