"""Generated scenes in which a stick figure acts."""

import cv2
import numpy as np

SIDE = 96


def scene(x=None, arm=0, *, y=50, pan=(0, 0), place=0):
    """The figure at `x`, with one arm raised by `arm` degrees, seen by a camera that has moved by `pan`."""
    noise = np.random.default_rng(place).normal(0, 1, (3 * SIDE, 3 * SIDE))
    world = (170 + 200 * cv2.GaussianBlur(noise, (0, 0), 2)).clip(0, 255).astype(np.uint8)
    if x is not None:
        x, y, angle = SIDE + round(x), SIDE + round(y), np.radians(arm)
        cv2.rectangle(world, (x - 4, y - 14), (x + 4, y + 16), 20, -1)
        cv2.line(world, (x, y - 8), (round(x + 18 * np.sin(angle)), round(y - 8 + 18 * np.cos(angle))), 20, 4)
    left, top = SIDE + pan[0], SIDE + pan[1]
    return np.dstack([world[top : top + SIDE, left : left + SIDE]] * 3)


ACTIONS = {
    "left": lambda t: {"x": 74 - 30 * t},
    "right": lambda t: {"x": 14 + 30 * t},
    "wave": lambda t: {"x": 40, "arm": 100 + 40 * np.sin(6 * t)},
}


def perform(path, actions, *, place=0, fps=25, drift=0):
    """Two seconds of each action, with an empty second before each and at the end. Gives the rows of a sheet."""
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", fps, width=SIDE, height=SIDE, bit_rate=400_000)
        for time in np.arange((3 * len(actions) + 1) * fps) / fps:
            turn, since = divmod(time, 3)
            pose = ACTIONS[actions[int(turn)]](since - 1) if since >= 1 else {}
            frame = scene(**pose, pan=(round(drift * np.sin(2 * time)), 0), place=place)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return [f"{path.stem},{3 * turn + 1},{3 * turn + 3},{action}" for turn, action in enumerate(actions)]
