"""Left and right in the names of keypoints."""

import re
from collections.abc import Iterator, Sequence

_OPPOSITE = {"left": "right", "right": "left", "l": "r", "r": "l"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+")
_SIDE_IN_A_WORD = re.compile(r"left|right|^[lr]")  # as in `leftear` and `lhip`, but also in `upright` and `ribs`


def mirror_order(names: Sequence[str]) -> list[int] | None:
    """The index of each keypoint's mirror image, which is its own for one in the middle: YOLO's `flip_idx`.

    None where the names do not tell: none has a side, one has a side but no partner, or two are alike.
    """
    keys = [tuple(word.lower() for word in _WORD.findall(name)) for name in names]
    index = {words: position for position, words in enumerate(keys)}
    order = []
    for position, words in enumerate(keys):
        partner = next((index[mirrored] for mirrored in _mirrored(words) if mirrored in index), None)
        if partner is None and any(word in _OPPOSITE or word.startswith(("left", "right")) for word in words):
            return None
        order.append(position if partner is None else partner)
    unmoved = list(range(len(names)))
    return order if order != unmoved and [order[partner] for partner in order] == unmoved else None


def _mirrored(words: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The names that the other side's keypoint may have, the likeliest first."""
    if _OPPOSITE.keys() & words:
        yield tuple(_OPPOSITE.get(word, word) for word in words)
    for position, word in enumerate(words):
        for side in _SIDE_IN_A_WORD.finditer(word):
            swapped = word[: side.start()] + _OPPOSITE[side[0]] + word[side.end() :]
            yield (*words[:position], swapped, *words[position + 1 :])
