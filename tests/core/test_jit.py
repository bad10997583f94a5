import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from inputs import write


def test_a_first_run_says_that_it_compiles_and_survives_a_cache_that_cannot_be_written():
    write("l.txt", "# 1\nv\n10\n1\n1\n1 2 6\n1\n1 1 1 2 6\n")

    def recall(shell=""):
        line = ["sh", "-c", f'{shell} exec "$0" -m spanbox proposals recall l.txt --json', sys.executable]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path("kernels").absolute())}
        ran = subprocess.run(line, env=environment, capture_output=True, text=True, check=True)
        assert json.loads(ran.stdout)["ar_of_all"] == 1
        return "Compiling kernels" in ran.stderr

    assert [recall("ulimit -f 0;"), recall(), recall()] == [True, True, False]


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
