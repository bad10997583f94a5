"""A recipe is a list of steps: filters first, then copies and changes to the pictures."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from spanbox.core.arrays import Ints, Mask
from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, StrPath, require
from spanbox.core.random_draws import keys_of, uniform
from spanbox.data.cuts import Cut, Tile
from spanbox.data.filters import Filter
from spanbox.data.keypoint_layouts import Orders, mirror_orders
from spanbox.data.plan import Plan
from spanbox.data.steps import Draw, Step
from spanbox.data.transforms import AddOriginals, Copy, Flip, Transform
from spanbox.data.windows import BoxRule
from spanbox.io.toml import converted, read_toml

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("builtin").glob("*.toml"))}
_KINDS: tuple[Any, ...] = (
    *Filter.__subclasses__(),
    Copy,
    *Transform.__subclasses__(),
    *Cut.__subclasses__(),
    AddOriginals,
)
STEPS: dict[Any, type[Step]] = {kind.__struct_config__.tag: kind for kind in _KINDS}


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    steps: tuple[Any, ...] = ()
    boxes: BoxRule = "corners"  # what a box without a finer shape is taken for when it turns
    quality: Annotated[int, msgspec.Meta(ge=1, le=100)] = 95  # of new JPEG files

    @property
    def makes_pictures(self) -> bool:
        return not all(isinstance(step, Filter) for step in self.steps)


RecipeLike = Recipe | StrPath | Mapping[str, Any]


@dataclass(frozen=True)
class StepCount:
    """What the training split holds after a step."""

    step: str
    images: int
    boxes: int
    classes: int

    @classmethod
    def of(cls, step: str, images: int, labels: Ints) -> StepCount:
        return cls(step, images, len(labels), int(np.count_nonzero(np.bincount(labels))))


def load_recipe(recipe: RecipeLike) -> Recipe:
    """A built-in recipe by name, a TOML file, or a dict of the same shape."""
    if isinstance(recipe, Recipe):
        return recipe
    path = None if isinstance(recipe, Mapping) else BUILT_IN.get(str(recipe).lower(), Path(recipe))
    if path is not None and not path.is_file():
        raise SpanboxError(f"is neither a file nor a built-in recipe ({', '.join(BUILT_IN)})", path)
    raw = converted(recipe if path is None else read_toml(path), Recipe, path)
    steps: list[Step] = []
    for number, values in enumerate(raw.steps, 1):
        name = values.get("step") if isinstance(values, dict) else values
        where = f"step {number}"
        kind = STEPS.get(tag := str(name).lower().replace("_", "-"))
        if kind is None or not isinstance(values, dict):
            raise SpanboxError(f"`step` is {name!r}; choose from {', '.join(STEPS)}", path, where)
        earlier = set(map(type, steps))
        if issubclass(kind, Filter) and not all(isinstance(step, Filter) for step in steps):
            raise SpanboxError(f"{tag} must come before the steps that copy or change pictures", path, where)
        if (kind in (Copy, AddOriginals) and kind in earlier) or (kind is AddOriginals and Copy not in earlier):
            raise SpanboxError("a recipe has at most one `copy`, and at most one `add-originals` after it", path, where)
        steps.append(converted(values | {"step": tag}, kind, path, where))
    return msgspec.structs.replace(raw, steps=tuple(steps))


def planned(dataset: Dataset, training: Mask, recipe: Recipe, seed: int) -> tuple[Dataset, Plan, list[StepCount]]:
    """The filtered sources, the plan of all outputs by source, copy and tile, and the counts after each step."""

    def count(name: str) -> StepCount:
        return StepCount.of(name, int(training.sum()), dataset.regions.label[training[dataset.regions.item]])

    counts = [count("input")]
    for step in (step for step in recipe.steps if isinstance(step, Filter)):
        dataset, training = step.apply(dataset, training)
        counts.append(count(step.name))

    orders = _mirror_orders(dataset, training, recipe)
    plan = originals = Plan.unchanged(dataset, np.flatnonzero(training))
    others = Plan.unchanged(dataset, np.flatnonzero(~training))
    keys = keys_of(dataset.items.id) if recipe.makes_pictures else np.empty(0)

    def draws(plan: Plan, number: int) -> Draw:
        return partial(uniform, seed, keys[plan.source], number, plan.tiles << 32 | plan.copy)

    for number, step in enumerate(step for step in recipe.steps if not isinstance(step, Filter)):
        if isinstance(step, Copy):
            originals, plan = plan, step.apply(plan, dataset)
        elif isinstance(step, AddOriginals):
            plan = Plan.join([originals, plan])
        elif isinstance(step, Cut):
            plan, notes = step.apply(plan, draws(plan, number), dataset, recipe.boxes)
            dataset = dataset.noting(notes)
        else:
            plan = step.apply(plan, draws(plan, number))
        if isinstance(step, Tile) and step.all_splits:
            whole = msgspec.structs.replace(step, empty=1)  # a score without the empty tiles would flatter
            others, notes = whole.apply(others, draws(others, number), dataset, recipe.boxes)
            dataset = dataset.noting(replace(note, text=f"in the other splits, {note.text}") for note in notes)
        counts.append(StepCount.of(step.name, len(plan), dataset.regions.label[plan.contents(dataset)[1]]))
    if recipe.steps and (emptied := next((count.step for count in counts if not count.images), None)):
        left = ", ".join(f"{count.step} {count.images:,}" for count in counts)
        raise SpanboxError(f"no image is left after `{emptied}` (images after each step: {left})", dataset.source)
    plan = replace(Plan.join([plan, others]), mirror_orders=orders)
    return dataset, plan[np.lexsort([plan.tiles, plan.copy, plan.source])], counts


def _mirror_orders(dataset: Dataset, training: Mask, recipe: Recipe) -> Orders:
    """Asked of every recipe that can mirror, so that no seed decides whether it is refused."""
    flips = [step for step in recipe.steps if isinstance(step, Flip) and (step.horizontal or step.vertical)]
    given = [step.flip_idx for step in flips if step.flip_idx is not msgspec.UNSET]
    require(all(order == given[0] for order in given), "the `flip` steps of a recipe must agree on `flip_idx`")
    return mirror_orders(dataset, training, given[0] if given else None) if flips else {}
