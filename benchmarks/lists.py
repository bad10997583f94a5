"""Proposal lists beside plain Python."""

import gzip
import math
from functools import partial
from pathlib import Path

from benchmarks.timing import SHARED, SPANBOX, WORK, peer, process, race


def plain_convert(source, table, output):
    counts = {line.split(",")[0]: int(line.split(",")[1]) for line in Path(table).read_text().split()[1:]}
    with Path(source).open() as lines, Path(output).open("w") as out:
        for index, _ in enumerate(lines, 1):
            id_, _, _ = next(lines).strip(), next(lines), next(lines)
            frames = counts[id_]
            out.write(f"# {index}\n{id_}\n{frames}\n1\n{(count := int(next(lines)))}\n")
            for _ in range(count):
                label, start, end = next(lines).split()
                out.write(f"{int(label)} {int(float(start) * frames)} {int(float(end) * frames)}\n")
            out.write(f"{(count := int(next(lines)))}\n")
            for _ in range(count):
                label, iou, overlap, start, end = next(lines).split()
                out.write(
                    f"{int(label)} {float(iou):.4f} {float(overlap):.4f} "
                    f"{int(float(start) * frames)} {int(float(end) * frames)}\n"
                )


def plain_label(start, end, truths):
    best = 0, 0.0, 0.0
    for label, first, last in truths:
        shared = max(min(end, last) - max(start, first), 0)
        iou = shared / (max(end, last) - min(start, first))
        if iou > best[1]:
            best = label, iou, shared / (end - start)
    return best


def plain_windows(durations, truths):
    return [
        (plain_label(start, start + 2**power, own), start, start + 2**power)
        for duration, own in zip(durations, truths, strict=True)
        for power in range(8)
        for start in range(0, int(duration), math.ceil(2**power * 0.3))
    ]


def by_video(regions, videos):
    rows = [[] for _ in range(videos)]
    for item, label, span in zip(regions.item.tolist(), regions.label.tolist(), regions.corners.tolist(), strict=True):
        rows[item].append((label, *span))
    return rows


def main():
    import numpy as np

    import spanbox
    from benchmarks.cases import thumos_validation
    from spanbox.proposals.actionness import grouped_spans
    from spanbox.proposals.labels import labelled
    from spanbox.proposals.windows import sliding_windows

    WORK.mkdir(exist_ok=True)
    source, table, ours, theirs = (WORK / name for name in ("million.txt", "counts.csv", "ours.txt", "theirs.txt"))
    source.write_bytes(
        gzip.decompress((SHARED / "activitynet/proposals_normalized.txt.gz").read_bytes()).replace(b"\n\n", b"\n") * 9
    )
    listed = spanbox.read_list(source)
    table.write_text("id,frames\n" + "".join(f"{id_},{500 + n}\n" for n, id_ in enumerate(dict.fromkeys(listed.ids))))
    title = f"convert {len(listed.proposals):,} proposals"
    race(
        f"{title}, API",
        {
            "spanbox": partial(spanbox.proposals.convert, source, ours, frames=table, force=True),
            "plain": partial(plain_convert, source, table, theirs),
        },
    )
    assert ours.read_bytes() == theirs.read_bytes()
    command = partial(process, *SPANBOX, "proposals", "convert", source, "-o", ours, "--frames", table, "--force")
    race(
        f"{title}, whole process",
        {"spanbox": command, "plain": partial(peer, "lists", "plain_convert", source, table, theirs)},
    )

    listed = spanbox.read_list(SHARED / "thumos14/windows_val_frames.txt.gz")
    truths, spans = by_video(listed.truths, 200), by_video(listed.proposals, 200)
    rivals = {
        "spanbox": partial(labelled, listed.proposals, listed.truths),
        "plain": lambda: [
            [plain_label(start, end, own) for _, start, end in rows] for rows, own in zip(spans, truths, strict=True)
        ],
    }
    race("label THUMOS14's 134,294 windows", rivals)
    truth = thumos_validation(SHARED)
    durations = truth.items.size[:, 0]
    rivals = {
        "spanbox": lambda: labelled(sliding_windows(durations), truth.regions),
        "plain": partial(plain_windows, durations.tolist(), by_video(truth.regions, 200)),
    }
    race("generate and label them", rivals)

    arrays = np.load(SHARED / "sequences/gtea_scores.npz")
    real = np.concatenate([1 - arrays[name][:, 0].astype(float) for name in arrays.files[::2]])
    signals = [np.resize(real, count) for count in (100_000, 1_000_000)]
    race(
        "grouping",
        {f"{len(s):,} snippets to {len(grouped_spans(s)):,} proposals": partial(grouped_spans, s) for s in signals},
        1,
    )
