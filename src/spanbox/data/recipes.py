"""A recipe is a list of steps: filters first, then copies and changes to the pictures."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from spanbox.core.arrays import Ints, Mask
from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, StrPath
from spanbox.core.random_draws import keys_of, uniform
from spanbox.data.filters import Filter
from spanbox.data.plan import BoxRule, Plan
from spanbox.data.steps import Step
from spanbox.data.transforms import AddOriginals, Copy, Transform
from spanbox.io.toml import converted, read_toml

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("builtin").glob("*.toml"))}
_KINDS: tuple[Any, ...] = (*Filter.__subclasses__(), Copy, *Transform.__subclasses__(), AddOriginals)
STEPS: dict[Any, type[Step]] = {kind.__struct_config__.tag: kind for kind in _KINDS}


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    steps: tuple[Any, ...] = ()
    boxes: BoxRule = "corners"  # what a turned box encloses, where there is no polygon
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
    """The filtered sources, the plan of all outputs by source and copy, and the counts after each step."""

    def count(name: str, sources: Ints) -> StepCount:
        uses = np.bincount(sources, minlength=len(dataset.items))[dataset.regions.item]
        return StepCount(name, len(sources), int(uses.sum()), len(np.unique(dataset.regions.label[uses > 0])))

    counts = [count("input", np.flatnonzero(training))]
    for step in (step for step in recipe.steps if isinstance(step, Filter)):
        dataset, training = step.apply(dataset, training)
        counts.append(count(step.name, np.flatnonzero(training)))

    plan = originals = Plan.unchanged(dataset, np.flatnonzero(training))
    keys = keys_of(dataset.items.id) if recipe.makes_pictures else np.empty(0)
    for number, step in enumerate(step for step in recipe.steps if not isinstance(step, Filter)):
        if isinstance(step, Copy):
            originals, plan = plan, step.apply(plan, dataset)
        elif isinstance(step, AddOriginals):
            plan = Plan.join([originals, plan])
        else:
            plan = step.apply(plan, partial(uniform, seed, keys[plan.source], number, plan.copy))
        counts.append(count(step.name, plan.source))
    if recipe.steps and (emptied := next((count.step for count in counts if not count.images), None)):
        left = ", ".join(f"{count.step} {count.images:,}" for count in counts)
        raise SpanboxError(f"no image is left after `{emptied}` (images after each step: {left})", dataset.source)
    plan = Plan.join([plan, Plan.unchanged(dataset, np.flatnonzero(~training))])
    return dataset, plan[np.lexsort([plan.copy, plan.source])], counts
