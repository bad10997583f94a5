"""The stages of one arm. Each lives in a folder named after all its inputs, so finished work is found again."""

import shutil
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from spanbox.core.arrays import objects
from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError
from spanbox.core.regions import Regions
from spanbox.data.building import build, convert
from spanbox.data.recipes import Recipe
from spanbox.detectors.command import run_command
from spanbox.formats.loading import load, load_detections
from spanbox.formats.manifest import VERSION, Manifest, write_manifest
from spanbox.formats.sheet import table_text
from spanbox.media.names import stem
from spanbox.runtime.digests import digest
from spanbox.runtime.outputs import output_folder
from spanbox.runtime.progress import Progress, silent
from spanbox.study.settings import DetectorSettings
from spanbox.tasks.detecting import detect, train

_MODEL, _FOUND = "model.safetensors", "found.csv"


def stage_key(*inputs: object) -> str:
    """Another release may compute a stage differently, so it does not reuse this one's."""
    return digest(*inputs, salt=version("spanbox"))


def data_key(dataset: Dataset, contents: list[str]) -> str:
    """Of the labels and of the images' `contents`, wherever they lie."""
    items, regions = dataset.items, dataset.regions
    shapes = regions.outline
    outline = shapes and stage_key(shapes.points, shapes.ring_sizes, shapes.ring_counts)
    labels = regions.item, regions.label, regions.corners, regions.is_crowd, regions.is_difficult, regions.area, outline
    return stage_key(
        contents, items.id, items.name, items.group, dataset.classes, dataset.class_ids, dataset.numbering, *labels
    )


@dataclass(frozen=True)
class Arm:
    """One recipe with one seed. It holds all that a worker on another machine needs."""

    name: str
    recipe: Recipe
    seed: int
    detector: DetectorSettings
    training: Dataset
    test: Dataset
    keys: tuple[str, str, str]  # of the training data, the detector and the test images
    stages: Path
    home: Path  # the study file's folder, where commands run

    @property
    def data_folder(self) -> Path:
        seed = self.seed * self.recipe.makes_pictures
        return self.stages / f"data-{stage_key(self.keys[0], self.recipe, seed, self.detector.format)}"

    @property
    def model_folder(self) -> Path:
        return self.stages / f"model-{stage_key(self.data_folder.name, self.keys[1], self.seed)}"

    @property
    def found_file(self) -> Path:
        return self.stages / f"found-{stage_key(self.model_folder.name, self.keys[2])}" / _FOUND

    def build(self, progress: Progress = silent) -> None:
        if not self.data_folder.exists():
            build(
                self.training, self.data_folder, self.recipe, seed=self.seed, to=self.detector.format, progress=progress
            )

    def train_and_detect(self, progress: Progress = silent) -> None:
        if not self.model_folder.exists():
            # Our own detectors resume; what a user's program left behind is not to be trusted.
            with output_folder(self.model_folder, "" if self.detector.train else self.model_folder.name) as folder:
                self._train(folder, progress)
                write_manifest(folder, Manifest(VERSION, "model"))
        if not self.found_file.exists():
            with output_folder(self.found_file.parent) as folder:
                (folder / _FOUND).write_bytes(table_text(self._detect(folder, progress)))
                write_manifest(folder, Manifest(VERSION, "detections"))

    def _values(self) -> dict[str, object]:
        return {"train": self.data_folder, "steps": self.detector.steps, "seed": self.seed}

    def _train(self, folder: Path, progress: Progress) -> None:
        settings = self.detector
        if settings.train:
            run_command(settings.train, self._values() | {"model": folder}, self.home, folder / "train.log")
            return
        train(
            self.data_folder,
            folder / _MODEL,
            detector=settings.name,
            steps=settings.steps,
            seed=self.seed,
            tilt=False,
            backbone=settings.backbone,
            image_size=settings.image_size,
            mirror=settings.mirror,
            device=settings.device,
            force=True,
            progress=progress,
        )

    def _detect(self, folder: Path, progress: Progress) -> Dataset:
        if not self.detector.detect:
            return detect(self.model_folder / _MODEL, self.test, device=self.detector.device, progress=progress)
        # The program gets the test images without their boxes, and with the class numbers that it was trained on.
        blind = replace(load(self.data_folder), items=self.test.items, regions=Regions.empty(2), sources=())
        convert(blind, folder / "test", to=self.detector.format)
        predictions = folder / self.detector.predictions
        values = self._values() | {"model": self.model_folder, "test": folder / "test", "predictions": predictions}
        run_command(self.detector.detect, values, self.home, folder / "detect.log")
        if not predictions.exists():
            raise SpanboxError(f"{self.detector.detect[0]} did not write {{predictions}}")
        found = load_detections(predictions, load(folder / "test"))
        shutil.rmtree(folder / "test")
        return replace(found, items=replace(found.items, id=objects(map(stem, found.items.name))))
