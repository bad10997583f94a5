"""Make a labelled proposal list from annotations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from spanbox.core.arrays import Array
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import SpanboxError, StrPath, tally
from spanbox.core.options import refuse_options, with_help_of
from spanbox.core.regions import Regions
from spanbox.core.results import Written
from spanbox.data.output_checks import refuse_read_back
from spanbox.data.validation import clipped
from spanbox.formats.loader import Data, read_dataset
from spanbox.formats.options import ReadOptions
from spanbox.formats.recognition import is_bare
from spanbox.io.name_matcher import match_names
from spanbox.io.npz import ArrayStore, snippet_arrays
from spanbox.media.durations import lengths_of, listed_videos, measured, with_durations
from spanbox.media.locate import locate
from spanbox.proposals.lists import as_list, claimed_list, output_format, write
from spanbox.proposals.windows import LENGTHS, OVERLAP, sliding_windows
from spanbox.runtime.progress import Progress, silent, tracked


@with_help_of(ReadOptions)
def generate(
    truth: Data,
    output: StrPath,
    *,
    scores: StrPath | Mapping[str, Array] | None = None,
    subset: str | None = None,
    overlap: float = OVERLAP,
    lengths: Sequence[float] = LENGTHS,
    unit: str | None = None,
    fps: float | None = None,
    skip_missing: bool = False,
    force: bool = False,
    format: str | None = None,
    images: StrPath | None = None,
    videos: StrPath | None = None,
    durations: StrPath | None = None,
    columns: Sequence[str] | None = None,
    classes: StrPath | None = None,
    time_unit: str | None = None,
    skip_bad: bool = False,
    progress: Progress = silent,
) -> Written:
    """Write sliding windows, or actionness groups of per-snippet `scores`, labelled against `truth`.

    Videos in `videos` or `durations` without annotations get proposals too. `truth` may be a folder of videos.
    """
    reading = ReadOptions.among(locals())
    if scores is not None:
        refuse_options("grouped scores", overlap=overlap != OVERLAP, lengths=tuple(lengths) != LENGTHS)
    if not isinstance(truth, Dataset) and is_bare(Path(truth), (), format):
        dataset, videos = Dataset(Items.of([], 1), (), Regions.empty(1), sources=(str(truth),)), truth
    else:
        dataset = read_dataset(truth, reading)
    others = None if isinstance(scores, Mapping) else scores, durations, classes
    refuse_read_back(output, dataset)
    with claimed_list(output, None, force, *dataset.files, *others):
        if dataset.axes != 1 or dataset.unit == "listed":
            raise SpanboxError("proposals are generated from spans in seconds", dataset.source)
        dataset = _with_unlabelled(dataset, videos, durations) if subset is None else dataset.subset(subset)
        dataset = measured(dataset, progress)
        if skip_missing:
            known = dataset.items.size[:, 0] > 0
            dataset = dataset.keep_items(known).noting(
                tally("videos left out, of unknown length", dataset.items.id[~known], shown=None)
            )
        if not len(dataset.items):
            raise SpanboxError("names no video", dataset.source)
        dataset = clipped(dataset)
        if scores is None:
            proposals = sliding_windows(dataset.items.size[:, 0], lengths, overlap, min((1, *lengths)))
        else:
            proposals = _grouped(dataset, scores if isinstance(scores, Mapping) else ArrayStore(scores), progress)
        as_ssn = output_format(output, None) == "ssn"
        listed = as_list(dataset, proposals, unit if as_ssn else "seconds", fps, classes)
        if listed.in_frames.all() and durations is not None:  # SSN opens the id as a folder
            folders = lengths_of(listed.ids, durations).paths
            listed = replace(listed, ids=tuple(folder or id_ for folder, id_ in zip(folders, listed.ids, strict=True)))
        return write(listed, output)


def _with_unlabelled(dataset: Dataset, videos: StrPath | None, durations: StrPath | None) -> Dataset:
    if (source := videos or durations) is None:
        return dataset
    names = listed_videos(source)
    labelled = set(match_names(list(map(str, dataset.items.id)), names, source).tolist())
    extra = [name for row, name in enumerate(names) if row not in labelled]
    known = {"path": locate(extra, Path(videos), videos, videos=True)} if videos else {}
    added = Dataset(Items.of(extra, 1, **known), (), Regions.empty(1))
    items = Items.join([dataset.items, (with_durations(added, durations) if durations else added).items])
    return replace(dataset, items=items).noting(tally("videos without annotations, listed without truths", extra))


def _grouped(dataset: Dataset, scores: Mapping[str, Array], progress: Progress) -> Regions:
    from spanbox.proposals.actionness import actionness, grouped_spans

    items, parts, snippets = dataset.items, [], []
    for values in tracked(snippet_arrays(items, scores, "scores"), len(items), "Grouping", progress):
        parts.append(grouped_spans(actionness(values)))
        snippets.append(len(values))
    return Regions.join_by_item(parts, 1).scaled(items.size[:, 0] / snippets)
