"""How many truths a set of proposals finds."""

from collections.abc import Sequence

from spanbox.core.errors import StrPath
from spanbox.core.options import with_help_of
from spanbox.data.alignment import in_one_split, load_detections
from spanbox.formats.loader import Data, read_dataset
from spanbox.formats.options import ReadOptions
from spanbox.formats.ssn import ProposalList
from spanbox.metrics.average_recall import Recall, average_recall
from spanbox.proposals.conversion import is_list, spans_alone, trusted_list
from spanbox.runtime.progress import Progress, silent


@with_help_of(ReadOptions)
def recall(
    source: ProposalList | StrPath,
    *,
    truth: Data | None = None,
    subset: str | None = None,
    skip_unknown: bool = False,
    format: str | None = None,
    images: StrPath | None = None,
    videos: StrPath | None = None,
    durations: StrPath | None = None,
    columns: Sequence[str] | None = None,
    classes: StrPath | None = None,
    time_unit: str | None = None,
    skip_bad: bool = False,
    progress: Progress = silent,
) -> Recall:
    """Average recall of a list, or of proposals in any detection format, against `truth` or their own truths."""
    reading = ReadOptions.among(locals())
    if isinstance(source, ProposalList) or is_list(source):
        listed = trusted_list(source)
        given = listed.as_dataset(listed.truths) if truth is None else read_dataset(truth, reading)
        proposals = listed.as_dataset(listed.proposals)
        if truth is not None:
            proposals = load_detections(proposals, given, skip_unknown=skip_unknown, unnamed=True)
    elif truth is None:
        given, proposals = spans_alone(source, reading)
    else:
        given = read_dataset(truth, reading)
        proposals = load_detections(source, given, skip_unknown=skip_unknown, unnamed=True)
    return average_recall(*in_one_split(given, proposals, subset))
