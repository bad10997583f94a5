"""3 x 3 matrices that act on continuous coordinates."""

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask

UNIT_SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])


def linear(*entries: Floats | float) -> Floats:
    """Matrices from the four entries of their linear part, row by row."""
    parts = np.stack(np.broadcast_arrays(*entries), -1).reshape(-1, 2, 2)
    matrix = np.tile(np.eye(3), (len(parts), 1, 1))
    matrix[:, :2, :2] = parts
    return matrix


def project(matrix: Floats, points: Floats) -> Floats:
    """`(rows, points, 2)` through `(rows, 3, 3)`."""
    mapped = points @ matrix[:, :, :2].transpose(0, 2, 1) + matrix[:, None, :, 2]
    return np.divide(mapped[..., :2], mapped[..., 2:])


def homography(canvas: Floats, shifts: Floats) -> Floats:
    """The matrices that move each canvas's four corners by `shifts`, given as shares of its sides."""
    x, y = UNIT_SQUARE.T
    u, v = (UNIT_SQUARE + shifts).transpose(2, 0, 1)
    zero, one = np.zeros_like(u), np.ones_like(u)
    for_u = np.stack([x * one, y * one, one, zero, zero, zero, -u * x, -u * y], -1)
    for_v = np.stack([zero, zero, zero, x * one, y * one, one, -v * x, -v * y], -1)
    solved = np.linalg.solve(np.concatenate([for_u, for_v], 1), np.concatenate([u, v], 1)[..., None])
    on_unit = np.concatenate([solved[..., 0], one[:, :1]], 1).reshape(-1, 3, 3)
    width, height = canvas.T
    return np.array(linear(width, 0, 0, height) @ on_unit @ linear(1 / width, 0, 0, 1 / height))


def project_each(matrices: Floats, row: Ints, points: Floats) -> Floats:
    """`(points, 2)`, each through the matrix of its `row`."""
    x, y = points.T
    across, down, depth = (own[row, 0] * x + own[row, 1] * y + own[row, 2] for own in matrices.transpose(1, 0, 2))
    return np.column_stack([across / depth, down / depth])


def keeps_angles(matrices: Floats) -> Mask:
    """Whether each only moves, turns, mirrors and scales evenly."""
    first, second = matrices[:, :2, 0], matrices[:, :2, 1]
    as_long = np.isclose(np.hypot(*first.T), np.hypot(*second.T), rtol=1e-9)
    return np.asarray(as_long & np.isclose((first * second).sum(1), 0) & ~matrices[:, 2, :2].any(1))
