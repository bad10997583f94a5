import numpy as np

from spanbox.study.ranking import rank


def test_a_study_rarely_calls_seed_luck_real_and_finds_a_true_effect():
    random = np.random.default_rng(0)

    def any_real(effect):
        maps = {
            name: 0.5
            + shift
            + random.normal(0, 0.01, 2)
            + random.normal(0, 0.002, (200, 1)) * (np.arange(200) > 0)[:, None]
            for name, shift in zip("abcd", (effect, 0, 0, 0), strict=True)
        }
        return any(gap.real for gap in rank(maps, 200, 0.95)[1])

    assert np.mean([any_real(0) for _ in range(300)]) <= 0.06
    assert np.mean([any_real(0.12) for _ in range(50)]) >= 0.95
