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
