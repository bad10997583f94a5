from pathlib import Path

import numpy as np
import pytest
from actors import perform
from inputs import needs, tiny_backbone, video, write
from parsers import STORED

import spanbox
from spanbox import SpanboxError


@needs("timm")
def test_features_resume_and_skip_unreadable_videos():
    Path("clips").mkdir()
    for name in "ab":
        video(f"clips/{name}.mp4", np.arange(25) / 25)
    options = {"backbone": tiny_backbone("backbone"), "image_size": 32}

    def press(stage, done, total):
        if stage == "Extracting features" and done > 0.6 * total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        spanbox.extract_features("clips", "out", progress=press, **options)
    stamp = Path("out.partial/a.npy").stat().st_mtime_ns
    spanbox.extract_features("clips", "out", **options)
    assert Path("out/a.npy").stat().st_mtime_ns == stamp and len(np.load("out/b.npy")) == 5
    write("clips/c.mp4", "x")
    with pytest.raises(SpanboxError, match=r"c\.mp4: the video cannot be read"):
        spanbox.extract_features("clips", "more", **options)
    assert "of 2 videos" in str(spanbox.extract_features("clips", "more", skip_bad=True, **options))


@needs("timm")
@pytest.mark.parametrize(
    ("architecture", "changes", "advice"),
    [
        ("swin_tiny_patch4_window7_224", {"embed_dim": 24}, "it was made for --image-size 224"),
        ("maxvit_pico_rw_256", {}, "it was made for --image-size 256"),
        ("test_resnet", {"global_pool": ""}, "no vector of numbers"),
    ],
)
def test_a_backbone_that_cannot_describe_frames_is_not_blamed_on_the_videos(architecture, changes, advice):
    from networks import backbone_folder

    clip, backbone = video("a.mp4", np.arange(25) / 25), backbone_folder(architecture, **changes)
    with pytest.raises(SpanboxError, match=f"^the backbone .* at --image-size 64: .*{advice}"):
        spanbox.extract_features(clip, "out", backbone=backbone, image_size=64, skip_bad=True)
    assert not list(Path().glob("out*"))


@needs("timm")
def test_a_transformer_describes_frames_of_its_own_size():
    from networks import backbone_folder

    spanbox.extract_features(video("a.mp4", np.arange(25) / 25), "out", backbone=backbone_folder("test_vit"))
    assert np.load("out/a.npy").shape == (5, 64 + 55 + 121)


@needs("timm")
@pytest.mark.parametrize("fps", [10, 15, 30])
def test_an_actors_speed_does_not_depend_on_the_frame_rate(fps):
    perform(Path("a.mp4"), ["right"], fps=fps)
    spanbox.extract_features("a.mp4", "out", backbone=tiny_backbone("backbone"), image_size=96)
    rightwards = np.expm1(np.load("out/a.npy")[6:14, -13].astype(float))
    assert rightwards.mean() == pytest.approx(30 * 0.08, rel=0.12)


@needs("timm")
def test_motion_is_described_as_it_was_for_the_stored_features():
    spanbox.extract_features(STORED / "actor.mp4", "out", backbone=tiny_backbone("backbone"), image_size=96)
    now, stored = (np.load(folder / "actor.npy")[:, -176:] for folder in (Path("out"), STORED / "features-2"))
    assert abs(now - stored).mean(0).max() < 0.05  # OpenCV's builds differ a little
