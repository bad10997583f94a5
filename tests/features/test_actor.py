import numpy as np
import pytest
from actors import scene

from spanbox.features.actor import WHOLE_CHANNELS, ActorMotion, actor_mirror_order
from spanbox.features.scene import scene_mirror_order, scene_motion


def velocity(features):
    right, down, left, up = np.expm1(features[-WHOLE_CHANNELS:][:4])
    return right - left, down - up


@pytest.mark.parametrize("pan", [(0, 0), (3, 0), (-4, 2)])
def test_the_actors_velocity_is_free_of_the_cameras(pan):
    features = ActorMotion()(scene(40), scene(43, pan=pan), 0.08)
    assert velocity(features) == pytest.approx((3, 0), abs=0.5)


def test_a_moving_camera_or_a_blank_picture_shows_no_actor():
    blank = np.zeros((32, 32, 3), np.uint8)
    assert not ActorMotion()(scene(), scene(pan=(4, -3)), 0.08).any()
    assert not ActorMotion()(blank, blank, 0.08).any()
    assert not ActorMotion()(blank, blank + 255, 0.08).any()


def test_faint_specks_far_apart_are_no_large_actor():
    before = np.full((96, 96, 3), 100, np.uint8)
    after = before.copy()
    after[10, 10] = after[80, 80] = 117
    assert 0 < np.expm1(ActorMotion()(before, after, 0.08)).max() < 5


def test_an_action_looks_alike_in_any_place_and_unlike_another():
    describe = ActorMotion()
    wave = describe(scene(30, 80), scene(30, 90), 0.08)
    elsewhere = describe(scene(60, 80, y=62, place=1), scene(60, 90, y=62, place=1), 0.08)
    step = describe(scene(30, 80), scene(33, 80), 0.08)
    assert np.linalg.norm(wave - elsewhere) < 0.4 * np.linalg.norm(wave - step)


@pytest.mark.parametrize(
    ("describe", "order"), [(ActorMotion(), actor_mirror_order()), (scene_motion, scene_mirror_order())]
)
def test_the_mirror_order_describes_the_mirror_image(describe, order):
    frames = scene(30, 85), scene(32, 90)
    plain, mirrored = describe(*frames, 0.08), describe(*(frame[:, ::-1].copy() for frame in frames), 0.08)
    assert np.array_equal(order[order], np.arange(len(plain)))
    assert np.linalg.norm(plain[order] - mirrored) < 0.25 * np.linalg.norm(plain - mirrored)
