"""Train a classifier on files."""

import numpy as np

from spanbox.boost.model import ONLY_STUMPS, STD_LIMIT, USUAL_STD, Model, winners
from spanbox.boost.results import Accuracy
from spanbox.boost.samples import Size, load_samples, parse_size, require_labels
from spanbox.boost.stumps import leading_split
from spanbox.boost.trainer import ROUNDS, Interrupted, Trainer
from spanbox.boost.trees import TreeSettings
from spanbox.core.errors import Note, StrPath, require, tally
from spanbox.core.options import refuse_options
from spanbox.io.files import kind_of
from spanbox.runtime.outputs import claimed
from spanbox.runtime.progress import Progress, silent


def train(
    data: StrPath,
    output: StrPath,
    *,
    method: str | None = None,
    rounds: int = ROUNDS,
    train_share: float = 0.8,
    mirror: bool = False,
    size: str | Size | None = None,
    groups: StrPath | None = None,
    std: int | None = None,
    depth: int = TreeSettings.depth,
    shift: int = TreeSettings.shift,
    balanced: bool = False,
    search_share: float = 1.0,
    memory: float = 2.0,
    seed: int = 0,
    skip_bad: bool = False,
    force: bool = False,
    progress: Progress = silent,
) -> Accuracy:
    """Train on a `.vec` file, an `.npz` file or a folder for each class, save the model and score the held-out part.

    The method is `trees`, or `stumps` when `output` is a `.bin` file. Ctrl-C saves the rounds so far.
    """
    as_bin = kind_of(output) == ".bin"
    method = (method or ("stumps" if as_bin else "trees")).lower()
    require(method != "trees" or not as_bin, ONLY_STUMPS)
    require(not as_bin or std is None, "a .bin file cannot record --std; name the model .safetensors")
    require(kind_of(output) not in (".c", ".onnx"), "name the model .safetensors; `boost export` then makes C or ONNX")
    require(0 < train_share <= 1, "--train-share must be above 0 and at most 1")
    if method == "stumps":
        refuse_options("stumps", depth=depth != TreeSettings.depth, shift=shift != TreeSettings.shift)
    else:
        refuse_options("trees", search_share=search_share != Trainer.search_share, memory=memory != Trainer.memory)
    with claimed(output, force=force, inputs=[data, groups]):
        samples = load_samples(data, parse_size(size), skip_bad=skip_bad, progress=progress)
        labels = require_labels(samples, data)
        group = None
        notes = samples.notes
        if samples.kind == "vec":
            require(groups is None, "a .vec file keeps its own order; give --groups to `boost pack`")
            training = leading_split(labels, train_share, balanced)
        else:
            from spanbox.boost.holdout import groups_of, sample_groups, training_part

            require(not balanced, "--balanced is for .vec files; other data is split by class")
            group = sample_groups(samples.images, groups_of(samples, groups))
            training = training_part(labels, group, train_share, seed)
        if train_share < 1:
            absent = np.setdiff1d(labels, labels[~training])
            notes += tally("classes that the held-out part lacks", (samples.classes[label] for label in absent))
        if as_bin and samples.classes != (0, 1):
            notes += (
                Note(f"a .bin file stores no names: {samples.classes[0]!r} is 0 and {samples.classes[-1]!r} is 1"),
            )

        # Stumps take arrays as they are, as BSIP does.
        usual = USUAL_STD if method == "trees" or samples.kind == "pictures" else 0
        settings = TreeSettings(depth=depth, shift=shift, mirror=mirror, seed=seed)
        trainer = Trainer(method, rounds, usual if std is None else std, settings, search_share, memory)

        def save(model: Model) -> None:
            if samples.kind == "vec" and (spread := round(float(np.median(samples.images[:1000].std((1, 2)))))):
                model = model.trained_on_normalised(min(spread, STD_LIMIT))
            model.save(output)

        try:
            model, more = trainer.fit(samples.images, labels, samples.classes, training, group, progress)
        except Interrupted as stopped:
            save(stopped.model)
            raise KeyboardInterrupt(f"{stopped}; wrote {output}") from None
        save(model)
    predicted = winners(model.scores(samples.images[~training]))
    return Accuracy.of(
        labels[~training],
        predicted,
        samples.classes,
        "the held-out part",
        model=str(output),
        rounds=len(model.forest),
        notes=notes + more,
    )
