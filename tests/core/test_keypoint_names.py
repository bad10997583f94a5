import pytest

from spanbox.core.keypoint_names import mirror_order


@pytest.mark.parametrize(
    ("names", "order"),
    [
        ("nose left_eye right_eye right_ear left_ear", [0, 2, 1, 4, 3]),
        ("snout leftear rightear tailbase", [0, 2, 1, 3]),
        ("LShoulder Neck RShoulder", [2, 1, 0]),
        ("L_F_Paw R_F_Paw L_B_Paw R_B_Paw", [1, 0, 3, 2]),
        ("eye.l eye.r", [1, 0]),
        ("lhip ribs rhip upright", [2, 1, 0, 3]),
        ("topLeft topRight bottomleft bottomright", [1, 0, 3, 2]),
        ("left_eye_left_corner left_eye_right_corner right_eye_left_corner right_eye_right_corner", [3, 2, 1, 0]),
        ("0 1 2", None),
        ("head tail", None),
        ("left_eye right_eye left_ear", None),
        ("left left right", None),
        ("", None),
    ],
)
def test_the_names_tell_each_keypoints_mirror_image(names, order):
    assert mirror_order(names.split()) == order
