"""Slow and plain twins of the kernels."""

import math

import numpy as np


def iou(a, b):
    axes = len(a) // 2
    shared = math.prod(max(min(a[k + axes], b[k + axes]) - max(a[k], b[k]), 0) for k in range(axes))
    sizes = [math.prod(r[k + axes] - r[k] for k in range(axes)) for r in (a, b)]
    return shared / (sum(sizes) - shared) if shared else 0.0


def outcomes(truth, found, protocol, limit):
    """(score, label, hit) for each detection that counts, by falling score."""
    truths, detections = truth.regions, found.regions
    t_boxes, d_boxes, ignored = truths.corners.tolist(), detections.corners.tolist(), truths.ignored
    tie = detections.item if protocol == "thumos" else np.zeros(len(detections))
    order = sorted(range(len(detections)), key=lambda d: (-detections.score[d], tie[d]))

    def overlap(t, d):
        same = truths.item[t] == detections.item[d] and truths.label[t] == detections.label[d]
        return iou(t_boxes[t], d_boxes[d]) if same else 0.0

    taken, state = set(), {}
    if protocol == "thumos":
        for t in np.flatnonzero(~ignored):
            best = max((d for d in order if d not in state), key=lambda d: overlap(t, d), default=None)
            if best is not None and overlap(t, best) > limit:
                state[best] = True
        for d in order:
            near = [iou(t_boxes[t], d_boxes[d]) for t in np.flatnonzero(ignored & (truths.item == detections.item[d]))]
            state.setdefault(d, None if any(near) else False)
    for d in order * (protocol != "thumos"):
        offered = [t for t in range(len(truths)) if protocol != "activitynet" or not (t in taken or ignored[t])]
        best = max(offered, key=lambda t: overlap(t, d), default=None)
        reaches = best is not None and (
            overlap(best, d) > limit or (protocol != "deteval" and overlap(best, d) == limit)
        )
        state[d] = None if reaches and ignored[best] else reaches and best not in taken
        taken |= {best} if state[d] else set()
    return [(detections.score[d], detections.label[d], state[d]) for d in order if state[d] is not None]


def curve(rows, ties_are_one_point):
    """(score, hits, precision) at each point."""
    points, hits = [], 0
    for number, (score, _, hit) in enumerate(rows, 1):
        hits += hit
        if not ties_are_one_point or number == len(rows) or rows[number][0] != score:
            points.append((score, hits, hits / number))
    return points


def average_precision(rows, objects, protocol):
    points = curve(rows, protocol == "deteval")
    if protocol == "voc07":
        return np.mean([max((p for _, h, p in points if h / objects >= r), default=0) for r in np.arange(0, 1.1, 0.1)])
    total = before = 0
    for at, (_, hits, precision) in enumerate(points):
        envelope = max(p for _, _, p in points[at:]) if protocol in ("voc", "activitynet") else precision
        total, before = total + (hits - before) * envelope, hits
    return total / objects


def operating_point(rows, objects, target):
    points = curve(rows, True)
    points = points[: next((at + 1 for at, point in enumerate(points) if point[1] == points[-1][1]), 0)]
    good = [(score, precision, hits / objects) for score, hits, precision in points if precision > target]
    return max(good, key=lambda point: (point[2], -point[0]), default=(None, None, None))


def stump_rounds(images, labels, rounds):
    """(a, b, type, parity, alpha) of each round, trying every candidate in BSIP's order."""
    flat, pixels = images.reshape(len(images), -1).astype(int), images[0].size
    names = [(a, b, t, p) for b in range(pixels) for a in range(pixels) if a != b for t in range(5) for p in range(2)]
    outputs = np.array(
        [
            (abs(flat[:, a] - flat[:, b]) <= (5, 10, 25, 50)[t - 1] if t else flat[:, a] > flat[:, b]) ^ p
            for a, b, t, p in names
        ]
    )
    weights, used, chosen = 0.5 / np.bincount(labels)[labels], np.zeros(len(names)), []
    for _ in range(rounds):
        weights /= weights.sum()
        errors = (outputs != labels) @ weights + used
        best = np.flatnonzero(errors <= errors.min() + 1e-12)[0]
        used[best // 2 * 2 : best // 2 * 2 + 2] = 9
        chosen.append((*names[best], math.log((1 - errors[best]) / errors[best])))
        weights[outputs[best] == labels] *= errors[best] / (1 - errors[best])
    return chosen


def tree_scores(forest, image):
    flat, total = image.ravel().astype(int), 0
    for nodes, leaves in zip(forest.nodes, forest.leaves, strict=True):
        node = 0
        while node < len(nodes):
            a, b, threshold = nodes[node]
            node = 2 * node + 1 + (flat[a] - flat[b] > threshold)
        total = total + leaves[node - len(nodes)]
    return total


def absorbed(marked, tolerance):
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    signal = np.cumsum(np.append(~marked, False)) - tolerance * np.arange(len(marked) + 1)
    spans = set()
    for run in range(len(starts)):
        last = next(
            (later - 1 for later in range(run + 1, len(starts)) if signal[starts[later]] > signal[starts[run]]), -1
        )
        first = next((early + 1 for early in range(run - 1, -1, -1) if signal[ends[early]] < signal[ends[run]]), 0)
        spans |= {(starts[run], ends[last]), (starts[first], ends[run])}
    return spans
