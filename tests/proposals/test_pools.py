from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from inputs import write

from spanbox import proposals, read_list

NORMALIZED, FRAMES = "activitynet/proposals_normalized.txt.gz", "activitynet/proposals_frames.txt.gz"
WINDOWS = "thumos14/windows_val_frames.txt.gz"


@pytest.mark.parametrize(
    ("name", "overlap", "sizes"), [(FRAMES, 0.7, [11_488, 58_969, 15_239]), (WINDOWS, 0.01, [4903, 37_987, 13_712])]
)
def test_the_pools_have_ssns_counts(shared, command, name, overlap, sizes):
    result = command(
        "proposals", "sample", shared / name, "--incomplete-overlap", overlap, "-o", "s.csv", "--json"
    ).json
    assert [result[pool] for pool in ("foreground", "incomplete", "background")] == sizes
    assert len(Path("s.csv").read_text().splitlines()) == 1 + 8 * result["videos"]


def test_samples_are_seeded_borrow_and_point_at_their_truth():
    text = "# 1\nv\n100\n1\n1\n3 10 50\n3\n3 0.8 1 10 42\n3 0.1 1 10 14\n0 0 0 60 90\n# 2\nw\n100\n1\n1\n4 0 9\n0\n"
    pools = proposals.Pools(listed := read_list(write("l.txt", text)), seed=3)
    samples = list(pools.samples(10))
    assert all(
        s.pool == ["foreground", *["incomplete"] * 6, "background"] and s.videos[1:] == ["v"] * 7 for s in samples
    )
    assert [s.spans.tolist() for s in samples] == [
        s.spans.tolist() for s in proposals.Pools(replace(listed), seed=3).samples(10)
    ]
    short = next(s for s in samples if s.spans[0].tolist() == [10, 42])
    assert short.targets[0] * pools.std + pools.mean == pytest.approx([4 / 32, np.log(40 / 32)])
