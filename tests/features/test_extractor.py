from pathlib import Path

import numpy as np
import pytest
from inputs import needs, tiny_backbone, video, write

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
    assert np.load("out/a.npy").shape == (5, 64 + 55)
