"""`spanbox boost` and `spanbox bsip`."""

from pathlib import Path
from typing import Annotated

import spanbox
from spanbox.cli.options import Force, Groups, Json, Output, Reading, Seed, call
from spanbox.cli.parser import Parameter

EXAMPLE = "spanbox boost train pictures -o model.safetensors"
Size = Annotated[str | None, Parameter(help="WIDTHxHEIGHT, for a .bin model whose name does not say it.")]
Model = Annotated[Path, Parameter(help="A classifier: a spanbox model or a .bin file.")]
Samples = Annotated[Path, Parameter(help="A folder with a folder of pictures for each class, an .npz or a .vec file.")]
SkipBad = Annotated[bool, Parameter(help="Go on without damaged pictures, and list them.")]
Memory = Annotated[float, Parameter(help="GB that the stump search may use; past that it recomputes.")]


def train(
    data: Samples,
    /,
    *,
    output: Output,
    method: str | None = None,
    rounds: int = 1000,
    train_share: float = 0.8,
    mirror: bool = False,
    size: str | None = None,
    groups: Groups = None,
    std: int | None = None,
    depth: int = 5,
    shift: int = 1,
    balanced: bool = False,
    search_share: float = 1.0,
    memory: Memory = 2.0,
    seed: Seed = 0,
    skip_bad: SkipBad = False,
    force: Force = False,
    json: Json = False,
) -> int:
    """Train on a folder for each class, an .npz file or a .vec file. Ctrl-C saves the rounds so far.

    Example: spanbox boost train pictures -o model.safetensors --mirror

    Args:
        method: trees, or stumps (the default for a .bin model).
        rounds: How many trees or stumps.
        train_share: The share to train on; the rest is held out.
        mirror: Also train on mirror images.
        size: WIDTHxHEIGHT to bring pictures to. By default about 24x24.
        std: The standard deviation to normalise each picture to (48), or 0 for none.
        depth: Of each tree.
        shift: Trees also train on copies moved by up to this many pixels.
        balanced: Train on as many of each class of a .vec file.
        search_share: The share of all comparisons that each stump is chosen from.
    """
    return call(spanbox.boost.train, locals())


def eval_(model: Model, data: Samples, /, *, size: Size = None, skip_bad: SkipBad = False, json: Json = False) -> int:
    """Score a model on all of DATA, less what it is known to have been trained on.

    Example: spanbox boost eval model.safetensors more-pictures
    """
    return call(spanbox.boost.evaluate, locals())


def predict(
    model: Model,
    data: Annotated[Path, Parameter(name="INPUT", help="What to label.")],
    /,
    *,
    size: Size = None,
    skip_bad: SkipBad = False,
    json: Json = False,
) -> int:
    """Label a picture, a folder, an .npz file or a .vec file. Prints each name, label and probability.

    Example: spanbox boost predict model.safetensors photo.jpg
    """
    return call(spanbox.boost.predict, locals())


def pack(
    data: Path,
    /,
    *,
    output: Output,
    positive: str,
    size: str = "20x20",
    std: int = 48,
    groups: Groups = None,
    train_share: float = 0.8,
    seed: Seed = 0,
    force: Force = False,
    json: Json = False,
    reading: Reading = None,
) -> int:
    """Make a .vec file from a folder for each class, or from a data set's boxes.

    Example: spanbox boost pack pictures -o samples.vec --size 20x20 --positive cat

    Args:
        data: A folder for each class, an .npz file, or a data set of boxes.
        positive: The class that becomes byte 1; all others become 255.
        size: WIDTHxHEIGHT.
        std: The standard deviation to normalise each sample to, or 0 for none.
        train_share: No group will lie across this share of the file.
    """
    return call(spanbox.boost.pack, locals())


def export(
    model: Model,
    /,
    *,
    output: Output,
    to: str | None = None,
    name: str = "spanbox",
    size: Size = None,
    force: Force = False,
    json: Json = False,
) -> int:
    """Write a model as one C file without dependencies, or as ONNX.

    Example: spanbox boost export model.safetensors -o model.c

    Args:
        to: c or onnx. By default as the extension says.
        name: The prefix of the C functions.
    """
    return call(spanbox.boost.export, locals())


def show(
    model: Model, /, *, output: Output = Path("model.png"), size: Size = None, force: Force = False, json: Json = False
) -> int:
    """Draw a model's learning curve, and which pixels it looks at.

    Example: spanbox boost show model.safetensors -o model.png
    """
    return call(spanbox.show_model, locals())


def _flag(name: str, help: str) -> Parameter:
    return Parameter(name=f"--{name}", help=help)


def bsip(
    *,
    data_filename: Annotated[Path, _flag("data_filename", "The .vec file.")],
    train: Annotated[int, _flag("train", "1 to train, 0 to evaluate.")] = 0,
    model_filename: Annotated[Path | None, _flag("model_filename", "The model to evaluate.")] = None,
    percent_trainset: Annotated[
        float, _flag("percent_trainset", "The training share: 0.5 to 1, or from 0 to evaluate.")
    ] = 0.0,
    percent_classifiers: Annotated[
        float, _flag("percent_classifiers", "The share to search each round: 0.01 to 1.")
    ] = 0.8,
    num_classifiers: Annotated[int | None, _flag("num_classifiers", "Rounds: 1 to 1000.")] = None,
    save_period: Annotated[int, _flag("save_period", "Save every this many rounds.")] = 100,
    balanced: Annotated[int, _flag("balanced", "1 to train on as many of each class.")] = 0,
    seed: Seed = 0,
    memory: Memory = 2.0,
    json: Json = False,
) -> int:
    """Train or evaluate with the flags and file names of the C++ trainer BSIP.

    Example: spanbox bsip --train 1 --data_filename 16samples00.vec --percent_trainset 0.8 --num_classifiers 20
    """
    return call(spanbox.boost.bsip, locals())


COMMANDS = train, eval_, predict, pack, export, show
