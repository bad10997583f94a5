"""Write a data set with its accepted fixes, and with those faults mended that have one right answer."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spanbox.core.arrays import objects, pieces
from spanbox.core.dataset import SPLIT_ROLES, Dataset, split_role
from spanbox.core.errors import Note, SpanboxError, StrPath, require, tally
from spanbox.core.options import with_help_of
from spanbox.data.builder import write_dataset
from spanbox.data.changes import Change, Fixed, changes_table, region_changes
from spanbox.data.corrections import corrected
from spanbox.data.decisions import accepted_fixes
from spanbox.data.doubtful_regions import originals, region_keys
from spanbox.data.doubtful_shapes import with_polygons_clipped
from spanbox.data.duplicates import find_duplicates
from spanbox.data.links import connected_groups, group_sizes
from spanbox.data.output_checks import claimed_for, refuse_losing_pictures
from spanbox.data.validation import clipped, inspected
from spanbox.formats.drawings.losses import OTHER_SHAPES, Loss, SetAside
from spanbox.formats.loader import Data, read_dataset
from spanbox.formats.options import ReadOptions, WriteOptions
from spanbox.formats.writer import target_format
from spanbox.io.files import kind_of, write_file
from spanbox.media.durations import measured
from spanbox.runtime.progress import Progress, silent


@with_help_of(WriteOptions, ReadOptions)
def fix(
    data: Data,
    output: StrPath,
    decisions: StrPath | None = None,
    *,
    changes: StrPath | None = None,
    allow_loss: bool = False,
    to: str | None = None,
    labels_only: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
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
) -> Fixed:
    """Apply the accepted `decisions` of an audit, clip what sticks out, and drop repeated labels and pictures.

    Every change is listed in the result, and in the table `changes`: by default `OUTPUT.changes.csv`.
    An annotation tool's labels that cannot be written back are an error, unless `allow_loss` is set.
    """
    reading, writing = ReadOptions.among(locals()), WriteOptions.among(locals())
    dataset = read_dataset(data, reading)
    table = _table_path(changes, output, dataset)
    dataset = replace(dataset, sources=(*dataset.sources, *([] if decisions is None else [str(decisions)])))
    with claimed_for(dataset, output, force=force, folder=True), claimed_for(dataset, table, force=force):
        refuse_losing_pictures(output, dataset)
        dataset = _with_all_labels(dataset, to, allow_loss)
        dataset, made = (dataset, []) if decisions is None else _decided(dataset, decisions)
        dataset = _with_true_sizes(dataset, reading, labels_only, made)
        dataset = _within_items(dataset, made)
        dataset = _without_repeats(dataset, made)
        dataset = _without_identical_pictures(dataset, made, progress)
        built = write_dataset(dataset, output, reading, writing)
        write_file(table, changes_table(made))
    return Fixed(built.path, built.summary, built.notes, tuple(made), str(table))


def _table_path(changes: StrPath | None, output: StrPath, dataset: Dataset) -> Path:
    named = Path(output) if Path(output).name not in ("", "..") else Path(output).resolve()
    table = Path(f"{named}.changes.csv" if changes is None else changes)
    require(kind_of(table) == ".csv", "--changes names a .csv file")
    sets_of_tables = [output, *([dataset.source] if dataset.format == "csv" and dataset.source else [])]
    for folder in sets_of_tables:
        if table.resolve().is_relative_to(Path(folder).resolve()):
            raise SpanboxError(f"would lie in the data set {folder}; name another place with --changes", table)
    return table


def _with_all_labels(dataset: Dataset, to: str | None, allow_loss: bool) -> Dataset:
    """The result takes the place of its input, so it must not lack what the tool's files hold beside regions."""
    format = target_format(dataset, to)
    is_own = format.name == dataset.format
    items, losses = dataset.items, [note for note in dataset.notes if isinstance(note, Loss)]
    fields = [None] * len(items) if items.extra is None else items.extra
    if is_own and format.for_tool:
        holds = format.part("holds_field")
        unheld = (name for own in fields for name, value in (own or {}).items() if not holds("item", name, value))
        losses += [Loss(**vars(note)) for note in tally(f"fields of {dataset.nouns[0]}, left out", unheld)]
    if is_own and items.verbatim is not None:
        shapes = items.verbatim
        extra = ((own or {}) | {OTHER_SHAPES: kept} if kept else own for own, kept in zip(fields, shapes, strict=True))
        notes = [note for note in dataset.notes if not isinstance(note, SetAside)]
        notes.append(Note("shapes that are no regions, written back as they are", sum(map(len, filter(None, shapes)))))
        dataset = replace(dataset, items=replace(items, extra=objects(extra)), notes=tuple(notes))
        losses = [note for note in losses if not isinstance(note, SetAside)]
    if losses and not allow_loss:
        listed = "".join(f"\n  {loss}" for loss in losses)
        raise SpanboxError(f"not all of its labels can be written back (--allow-loss goes on){listed}", dataset.source)
    return dataset


def _decided(dataset: Dataset, decisions: StrPath) -> tuple[Dataset, list[Change]]:
    fixes, rows = accepted_fixes(decisions, dataset)
    return corrected(dataset.noting([Note(f"accepted fixes: {len(fixes):,} of {rows:,} in {decisions}")]), fixes)


def _with_true_sizes(dataset: Dataset, reading: ReadOptions, labels_only: bool, made: list[Change]) -> Dataset:
    """By the videos or pictures. Labels alone can be written without them, so then a missing picture is no error."""
    if dataset.items.are_videos:
        dataset = measured(dataset, reading.progress)
    elif labels_only and not all(dataset.items.path):
        dataset = dataset.forgetting("path")
    elif any(dataset.items.path):
        dataset = inspected(dataset, skip_bad=reading.skip_bad, progress=reading.progress)
    made += [Change("", "skipped", note.text, case) for note in dataset.notes if note.fault for case in note.examples]
    return dataset


def _within_items(dataset: Dataset, made: list[Change]) -> Dataset:
    """`clipped`, with a change for each region that it touches."""
    before = dataset.regions
    numbered = clipped(replace(dataset, regions=replace(before, id=objects(range(len(before))))))
    rows = np.asarray(numbered.regions.id, np.int64)
    after = replace(numbered.regions, id=None if before.id is None else before.id[rows])
    reason = f"outside its {dataset.items.kind}"
    gone = np.delete(np.arange(len(before)), rows)
    flat = (before.size[gone] <= 0).any(1)
    made += region_changes(dataset, "removed", "of no size", before[gone[flat]])
    made += region_changes(dataset, "removed", f"wholly {reason}", before[gone[~flat]])
    cut = np.abs(after.corners - before.corners[rows]).max(1) > 1e-6
    made += region_changes(dataset, "clipped", f"partly {reason}", before[rows[cut]], after[cut])
    whole, spilt = with_polygons_clipped(replace(dataset, regions=after))
    made += region_changes(dataset, "clipped", f"its polygon is partly {reason}", after[spilt], whole[spilt])
    return replace(dataset, regions=whole)


def _without_repeats(dataset: Dataset, made: list[Change]) -> Dataset:
    """The first of equal labels stays. Where only one of them is difficult, nothing tells which is right.

    Equal spans with other fields may be two things at once: of two subjects, say, or in two tiers.
    """
    regions = dataset.regions
    first = originals(regions)
    repeated = first != np.arange(len(regions))
    differs = regions.is_difficult != regions.is_difficult[first]
    if dataset.axes == 1 and regions.extra is not None:
        differs |= regions.extra != regions.extra[first]
    disputed = np.isin(first, first[differs])
    rows = np.flatnonzero(repeated & ~disputed)
    for row, change in zip(rows, region_changes(dataset, "removed", "repeated", regions[rows]), strict=True):
        own, kept = ({}, {}) if regions.extra is None else (regions.extra[row] or {}, regions.extra[first[row]] or {})
        lost = ", ".join(f"{name} = {value}" for name, value in own.items() if kept.get(name) != value)
        made.append(replace(change, reason=f"repeated, but with {lost}") if lost else change)
    left = dataset.items.name[regions.item[repeated & disputed]]
    cause = "of which only some are difficult" if dataset.axes == 2 else "whose fields or difficult flags differ"
    notes = tally(f"repeated labels {cause}, left as they are", left)
    return dataset.keep_regions(~repeated | disputed).noting(notes)


def _without_identical_pictures(dataset: Dataset, made: list[Change], progress: Progress) -> Dataset:
    """Of copies with equal labels one stays. It is one that trains, if any does, since a model may have seen it."""
    items = dataset.items
    group = connected_groups(len(items), find_duplicates(items, similar=False, progress=progress).identical)
    ranks = {role: rank for rank, role in enumerate(SPLIT_ROLES)} | {"": len(SPLIT_ROLES) + 1}
    copies = np.flatnonzero(group_sizes(group) > 1).tolist()
    rows = np.array(
        sorted(copies, key=lambda row: ranks.get(split_role(str(items.split[row])), len(SPLIT_ROLES))), np.int64
    )
    regions, starts = dataset.take_items(rows).regions.by_item(len(rows))

    def named(row: int) -> str:
        return f"{items.name[row]} in {items.split[row]}" if items.split[row] else str(items.name[row])

    keep, differing = np.ones(len(items), bool), []
    versions: dict[int, dict[Hashable, int]] = {}  # of each picture, the first copy with each set of labels
    for row, labels in zip(rows.tolist(), pieces(region_keys(regions), starts), strict=True):
        known = versions.setdefault(group[row], {})
        others = None if items.verbatim is None else repr(items.verbatim[row])
        if (first := known.setdefault((frozenset(labels), others), row)) != row:
            keep[row] = False
            made.append(
                Change(items.name[row], "removed", f"identical to {named(first)}, with equal labels", named(row))
            )
        elif len(known) > 1:
            differing.append(f"{named(row)} = {named(next(iter(known.values())))}")
    text = "identical images whose labels differ, left as they are; make their labels equal, or remove one"
    return dataset.keep_items(keep).noting(tally(text, differing, shown=None))
