"""How many truths a set of proposals finds."""

from typing import Unpack

from spanbox.core.errors import StrPath
from spanbox.formats.loading import Data, LoadOptions, load, load_detections
from spanbox.formats.ssn import ProposalList
from spanbox.metrics.evaluation import in_one_split
from spanbox.metrics.recall import Recall, average_recall
from spanbox.proposals.converting import is_list, spans_alone, trusted_list


def recall(
    source: ProposalList | StrPath,
    *,
    truth: Data | None = None,
    subset: str | None = None,
    skip_unknown: bool = False,
    **options: Unpack[LoadOptions],
) -> Recall:
    """Average recall of a list, or of proposals in any detection format, against `truth` or their own truths."""
    if isinstance(source, ProposalList) or is_list(source):
        listed = trusted_list(source)
        given = listed.as_dataset(listed.truths) if truth is None else load(truth, **options)
        proposals = listed.as_dataset(listed.proposals)
        if truth is not None:
            proposals = load_detections(proposals, given, skip_unknown=skip_unknown, unnamed=True)
    elif truth is None:
        given, proposals = spans_alone(source, **options)
    else:
        given = load(truth, **options)
        proposals = load_detections(source, given, skip_unknown=skip_unknown, unnamed=True)
    return average_recall(*in_one_split(given, proposals, subset))
