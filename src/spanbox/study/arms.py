"""The stages of one arm. Each lives in a folder named after all its inputs, so finished work is found again."""

import shutil
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import msgspec

from spanbox.core.arrays import objects
from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError
from spanbox.core.regions import Regions
from spanbox.data.alignment import load_detections
from spanbox.data.builder import build, convert
from spanbox.data.recipes import Recipe
from spanbox.detectors.base import KINDS
from spanbox.detectors.command import run_command
from spanbox.detectors.options import TrainOptions
from spanbox.formats.csv import table_text
from spanbox.formats.loader import load
from spanbox.formats.options import ReadOptions
from spanbox.io.manifest import VERSION, Manifest, write_manifest
from spanbox.io.names import stem
from spanbox.runtime.digests import digest
from spanbox.runtime.outputs import output_folder
from spanbox.runtime.progress import Progress, silent
from spanbox.study.settings import DetectorSettings
from spanbox.tasks.detection import detect
from spanbox.tasks.training import train_detector

_MODEL, _DETECTIONS = "model.safetensors", "found.csv"


def stage_key(*inputs: object) -> str:
    """Another release may compute a stage differently, so it does not reuse this one's."""
    return digest(*inputs, salt=version("spanbox"))


def data_key(dataset: Dataset, contents: list[str]) -> str:
    """Of the labels and of the images' `contents`, wherever they lie."""
    items = replace(dataset.forgetting("path").items, extent=0 * dataset.items.extent, header=None)
    return stage_key(contents, items, dataset.regions, dataset.classes, dataset.class_ids, dataset.numbering)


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
    def detections_file(self) -> Path:
        return self.stages / f"found-{stage_key(self.model_folder.name, self.keys[2])}" / _DETECTIONS

    @property
    def stage_folders(self) -> tuple[Path, Path, Path]:
        return self.data_folder, self.model_folder, self.detections_file.parent

    def build(self, progress: Progress = silent) -> None:
        if not self.data_folder.exists():
            to = self.detector.format  # `force`, since touched pictures make its unfinished work another job's
            build(self.training, self.data_folder, self.recipe, seed=self.seed, to=to, force=True, progress=progress)

    def train_and_detect(self, progress: Progress = silent) -> None:
        if not self.model_folder.exists():
            # Our own detectors resume; what a user's program left behind is not to be trusted.
            with output_folder(self.model_folder, "" if self.detector.train else self.model_folder.name) as folder:
                self._train(folder, progress)
                write_manifest(folder, Manifest(VERSION, "model"))
        if not self.detections_file.exists():
            with output_folder(self.detections_file.parent) as folder:
                (folder / _DETECTIONS).write_bytes(table_text(self._detect(folder, progress)))
                write_manifest(folder, Manifest(VERSION, "detections"))

    def _values(self) -> dict[str, object]:
        return {"train": self.data_folder, "steps": self.detector.steps, "seed": self.seed}

    def _train(self, folder: Path, progress: Progress) -> None:
        settings = self.detector
        if settings.train:
            run_command(settings.train, self._values() | {"model": folder}, self.home, folder / "train.log")
            return
        own = msgspec.structs.asdict(settings) | {"seed": self.seed, "force": True, "progress": progress}
        own |= {"tilt": False, "validate": False}  # the arms differ by their recipes alone
        options, reading = TrainOptions.among(own), ReadOptions(progress=progress)
        train_detector(self.data_folder, folder / _MODEL, KINDS[settings.name], options, reading, None)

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
        detections = load_detections(predictions, load(folder / "test"))
        shutil.rmtree(folder / "test")
        return replace(detections, items=replace(detections.items, id=objects(map(stem, detections.items.name))))
