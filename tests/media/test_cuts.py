import numpy as np
import pytest
from videos import scene

from spanbox.media.cuts import CutFinder


def cuts(pictures):
    finder = CutFinder()
    for time, pixels in enumerate(pictures):
        finder.add(time, pixels)
    return finder.cuts().tolist()


@pytest.mark.parametrize("speed", [0, 3, 40])
def test_a_cut_is_found_and_a_pan_is_none(speed):
    walls = [scene(seed, (640, 180)) for seed in range(3)]
    assert cuts(wall[:, n * speed : n * speed + 160] for wall in walls for n in range(8)) == [8, 16]


def test_a_fade_and_noise_on_black_are_no_cuts():
    noise = np.random.default_rng(0).integers(0, 6, (5, 180, 320, 3), np.uint8)
    assert cuts([*((scene(0) * share).astype(np.uint8) for share in np.linspace(1, 0, 20)), *noise]) == []
    assert cuts([]) == cuts([scene(0)]) == []
