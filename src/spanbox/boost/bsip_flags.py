"""The C++ trainer BSIP's flags, defaults and file names, on spanbox's search."""

import numpy as np

from spanbox.boost.bin_file import StandardName, write_rounds
from spanbox.boost.model import Model, load_model, winners
from spanbox.boost.results import Accuracy
from spanbox.boost.stumps import StumpTrainer, leading_split
from spanbox.boost.vec_file import read_vec
from spanbox.core.errors import Note, StrPath, require
from spanbox.runtime.outputs import claimed
from spanbox.runtime.progress import Progress, silent


def bsip(
    data_filename: StrPath,
    *,
    train: int = 0,
    model_filename: StrPath | None = None,
    percent_trainset: float = 0.0,
    percent_classifiers: float = 0.8,
    num_classifiers: int | None = None,
    save_period: int = 100,
    balanced: int = 0,
    seed: int = 0,
    memory: float = 2.0,
    progress: Progress = silent,
) -> Accuracy:
    """Train a model under BSIP's standard name in the working folder, or score one on the test part."""
    require(train in (0, 1) and balanced in (0, 1), "--train and --balanced must be 0 or 1")
    require(0.5 * train <= percent_trainset <= 1, f"--percent_trainset must be from {0.5 * train:g} to 1")
    require(0.01 <= percent_classifiers <= 1, "--percent_classifiers must be from 0.01 to 1")
    require(
        (num_classifiers is None and not train) or 1 <= (num_classifiers or 0) <= 1000,
        "--num_classifiers must be from 1 to 1000",
    )
    require(save_period >= 1, "--save_period must be at least 1")
    require(train or model_filename, "evaluation needs --model_filename; training needs --train 1")
    images, labels = read_vec(data_filename)
    _, height, width = images.shape
    training = leading_split(labels, percent_trainset, bool(balanced))

    def scored(model: Model, /, **more: object) -> Accuracy:
        return Accuracy.of(labels[~training], winners(model.scores(images[~training])), (0, 1), "the test part", **more)

    if not train and model_filename:
        model = load_model(model_filename, (width, height))
        name = StandardName.of(model_filename)
        require(model.size == (width, height) and len(model.classes) == 2, "the model is not one for these images")
        if name and (leak := np.count_nonzero(leading_split(labels, name.train_share, name.balanced) & ~training)):
            flags = f"--percent_trainset {name.train_share:g} --balanced {name.balanced:d}"
            text = f"the model's name says {flags}; if this is its training file, {leak:,} training samples are scored"
            return scored(model, notes=(Note(text),))
        return scored(model)

    assert num_classifiers is not None
    output = str(StandardName(height, width, num_classifiers, percent_trainset, bool(balanced), percent_classifiers))
    trainer = StumpTrainer(percent_classifiers, seed, memory)

    def save_now_and_then(done: int) -> None:
        if done % save_period == 0:
            write_rounds(output, trainer.rounds)

    with claimed(output, force=True, inputs=[data_filename]):  # BSIP replaces its model without asking
        try:
            trainer.run(images, labels, training, num_classifiers, progress, save_now_and_then)
        except KeyboardInterrupt:
            if not len(trainer.rounds):
                raise
            write_rounds(output, trainer.rounds)
            raise KeyboardInterrupt(f"stopped after {len(trainer.rounds)} rounds; wrote {output}") from None
        write_rounds(output, rounds := trainer.rounds)
    unused = (Note("training names its model as BSIP does, so --model_filename is not used"),) if model_filename else ()
    return scored(
        Model.of_rounds(rounds, (width, height)), model=output, rounds=len(rounds), notes=trainer.notes + unused
    )
