"""The recipe steps that change pictures. Each only adds to the plan, so any number of them cost one warp."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import UNSET, Meta, UnsetType

from spanbox.core.arrays import Floats, Ints, ranges
from spanbox.core.dataset import Dataset
from spanbox.core.geometry import homography, linear
from spanbox.data.plan import Plan
from spanbox.data.steps import Count, Draw, Range, Share, Step, limit

_Side = Annotated[int, Meta(ge=1, le=32_000)]
_Copies = Annotated[int, Meta(ge=0, le=1000)]


class Copy(Step, frozen=True):
    """Set the images aside, and go on with `count` copies of each.

    With `balance`, images of rare classes get up to `most` copies, so that each class nears that many boxes.
    """

    count: _Copies = 3
    balance: Count = 0
    most: _Copies = 20

    def apply(self, plan: Plan, dataset: Dataset) -> Plan:
        row, region = plan.contents(dataset)
        label = dataset.regions.label[region]
        wanted = np.ceil(self.balance / np.bincount(label)[label]).astype(np.int64) - 1
        counts: Ints = np.full(len(plan), self.count)
        np.maximum.at(counts, row, np.minimum(wanted, self.most))
        return replace(plan[np.arange(len(plan)).repeat(counts)], copy=ranges(np.ones_like(counts), counts))


class AddOriginals(Step, frozen=True):
    """Bring back the images that `copy` set aside."""


class Transform(Step, frozen=True):
    def apply(self, plan: Plan, draw: Draw) -> Plan:
        raise NotImplementedError


def _between(bounds: Range, share: Floats) -> Floats:
    """Uniform in a range, or in plus or minus a number."""
    low, high = bounds if isinstance(bounds, tuple) else (-bounds, bounds)
    return low + (high - low) * share


def _rotated(plan: Plan, degrees: Floats) -> Plan:
    cos, sin = np.cos(np.radians(degrees)).round(15), np.sin(np.radians(degrees)).round(15)  # exact quarter turns
    return replace(plan.then(linear(cos, sin, -sin, cos)), angle=plan.angle + degrees)


def _stretched(plan: Plan, canvas: Floats) -> Plan:
    canvas = np.maximum(np.rint(canvas), 1)
    across, down = (canvas / plan.canvas).T
    return plan.then(linear(across, 0, 0, down), canvas)


class Rotate(Transform, frozen=True):
    degrees: Range = 10

    def __post_init__(self) -> None:
        limit("degrees", self.degrees, -360, 360)

    def apply(self, plan: Plan, draw: Draw) -> Plan:
        return _rotated(plan, _between(self.degrees, draw(0)))


class Turn(Transform, frozen=True):
    """One of the given angles, at random."""

    degrees: tuple[float, ...] = (0, 90, 180, 270)

    def __post_init__(self) -> None:
        limit("degrees", self.degrees, -360, 360)

    def apply(self, plan: Plan, draw: Draw) -> Plan:
        return _rotated(plan, np.take(self.degrees, (draw(0) * len(self.degrees)).astype(int)))


class Flip(Transform, frozen=True):
    """The chance of a mirror image on each axis.

    `flip_idx` has each keypoint's mirror image, for all classes or by class, and is empty if nothing swaps.
    """

    horizontal: Share = 0.5
    vertical: Share = 0
    flip_idx: tuple[int, ...] | dict[str, tuple[int, ...]] | UnsetType = UNSET

    def __repr__(self) -> str:
        """A study names its stages after this, so a setting that is not given stays out of it."""
        return super().__repr__().replace(", flip_idx=UNSET", "")

    def apply(self, plan: Plan, draw: Draw) -> Plan:
        return plan.then(linear(1 - 2.0 * (draw(0) < self.horizontal), 0, 0, 1 - 2.0 * (draw(1) < self.vertical)))


class Scale(Transform, frozen=True):
    factor: Range = (0.8, 1.25)

    def __post_init__(self) -> None:
        limit("factor", self.factor, 0.01, 16)

    def apply(self, plan: Plan, draw: Draw) -> Plan:
        low, high = self.factor if isinstance(self.factor, tuple) else (self.factor, self.factor)
        return _stretched(plan, plan.canvas * (low * (high / low) ** draw(0))[:, None])


class Resize(Transform, frozen=True):
    """To a `longest` side with the same shape, or to an exact `size` of width and height."""

    longest: _Side | None = None
    size: tuple[_Side, _Side] | None = None

    def __post_init__(self) -> None:
        if (self.longest is None) == (self.size is None):
            raise ValueError("resize takes either `longest` or `size`")

    def apply(self, plan: Plan, draw: Draw) -> Plan:
        if self.longest is None:
            return _stretched(plan, np.tile(np.array(self.size, np.float64), (len(plan), 1)))
        return _stretched(plan, plan.canvas * self.longest / plan.canvas.max(1, keepdims=True))


class Shear(Transform, frozen=True):
    degrees: Range = 10

    def __post_init__(self) -> None:
        limit("degrees", self.degrees, -40, 40)

    def apply(self, plan: Plan, draw: Draw) -> Plan:
        across, down = (np.tan(np.radians(_between(self.degrees, draw(axis)))) for axis in range(2))
        return plan.then(linear(1, across, down, 1))


class Perspective(Transform, frozen=True):
    """Move each corner by up to `shift` of the side."""

    shift: Annotated[float, Meta(ge=0, le=0.2)] = 0.05

    def apply(self, plan: Plan, draw: Draw) -> Plan:
        shifts = np.stack([_between(self.shift, draw(number)) for number in range(8)], 1).reshape(-1, 4, 2)
        return plan.then(homography(plan.canvas, shifts))


class BrightnessContrast(Transform, frozen=True):
    """Add up to plus or minus `brightness` of white, and scale about mid-grey by 1 plus or minus `contrast`."""

    brightness: Share = 0.2
    contrast: Share = 0.2

    def apply(self, plan: Plan, draw: Draw) -> Plan:
        gain, bias, sigma = plan.light.T
        scale = 1 + _between(self.contrast, draw(0))
        light = gain * scale, bias * scale + _between(self.brightness, draw(1)), sigma
        return replace(plan, light=np.column_stack(light))


class HueSaturation(Transform, frozen=True):
    """Turn the hue by up to plus or minus `hue` degrees, and scale the saturation by 1 plus or minus `saturation`."""

    hue: Range = 10
    saturation: Share = 0.3

    def __post_init__(self) -> None:
        limit("hue", self.hue, -360, 360)

    def apply(self, plan: Plan, draw: Draw) -> Plan:
        hue, gain = plan.colours.T
        gain = (1 + gain) * (1 + _between(self.saturation, draw(1))) - 1
        return replace(plan, colour=np.column_stack([hue + _between(self.hue, draw(0)), gain]))


class Blur(Transform, frozen=True):
    """A Gaussian whose sigma, in the output's pixels, lies in a range or is at most a number."""

    sigma: Range = 1.5
    chance: Share = 1

    def __post_init__(self) -> None:
        limit("sigma", self.sigma, 0, 100)

    def apply(self, plan: Plan, draw: Draw) -> Plan:
        gain, bias, sigma = plan.light.T
        added = np.abs(_between(self.sigma, draw(0))) * (draw(1) < self.chance)
        return replace(plan, light=np.column_stack([gain, bias, np.hypot(sigma, added)]))
