"""Version 1 of the manifest lists no files. Their names follow from what it does say, by that version's layouts."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

_COPYING_SECONDS = 60  # a copy of a folder gets its files' times in any order
_FIXED_NAMES = {
    "coco": "annotations.json",
    "activitynet": "annotations.json",
    "csv": "annotations.csv",
    "tsv": "labelmap.txt",
    "yolo": "data.yaml",
    "yolo-boxes": "data.yaml",
    "model": "model.safetensors train.log",
    "detections": "found.csv detect.log",
    "study": "report.html report.md " + " ".join(f"samples-{number}.jpg" for number in range(1, 100)),
    "demo": "actions.csv cascade.safetensors found.json frames.txt frames.txt.classes.txt normalized.txt "
    "normalized.txt.classes.txt preview.png scores.html signs.bin signs.vec study.toml",
}


class _Image(msgspec.Struct, gc=False):
    file: str
    split: str = ""


class Contents(msgspec.Struct):
    format: str = ""
    pixels: bool = True
    images: list[_Image] = []
    durations: dict[str, float] = {}

    def unchanged(self, manifest: Path, names: Iterable[str]) -> set[str]:
        """Those of the `names` that spanbox wrote. The manifest came last, so a newer file has been edited."""
        written = set(self._names()).intersection(names)
        if self.format == "study":  # whose manifest came first
            return written
        latest = manifest.stat().st_mtime + _COPYING_SECONDS
        return {name for name in written if os.lstat(f"{manifest.parent}/{name}").st_mtime <= latest}

    def _names(self) -> Iterator[str]:
        yield from _FIXED_NAMES.get(self.format, "").split()
        yield from (f"{video}.npy" for video in self.durations)
        unsplit = "unsplit" if any(image.split for image in self.images) else "train"
        for image in self.images:
            stem, split = image.file.rpartition(".")[0] or image.file, image.split
            if self.format == "tsv":
                yield from (f"{split or 'data'}.tsv", f"{split or 'data'}.lineidx")
                continue
            pictures = "images"
            if self.format == "coco":
                yield f"{split}.json"
            elif self.format == "voc":
                pictures = "JPEGImages"
                yield from (f"Annotations/{stem}.xml", f"ImageSets/Main/{split}.txt")
            elif self.format.startswith("yolo"):
                pictures = f"images/{split or unsplit}"
                yield f"labels/{split or unsplit}/{stem}.txt"
            if self.pixels:
                yield f"{pictures}/{image.file}"
