"""ELAN's `.eaf`: a file for each recording. An annotation's class is its value, or else its tier's name."""

import mimetypes
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, require, tally
from spanbox.formats.drawings.reading import Drawings, items_of, label_files
from spanbox.formats.drawings.shape import Shape, finite
from spanbox.formats.drawings.videos import file_names, recording_id, with_videos, write_videos
from spanbox.formats.drawings.writing import shapes_by_item
from spanbox.formats.records import ReadJob
from spanbox.formats.xml import ILLEGAL, parse_xml, xml_text
from spanbox.io.files import bare_name
from spanbox.io.names import base_name, files_below
from spanbox.io.numbers import to_float

_TIER, _TYPE = "tier", "default-lt"
_OF_TIERS = {"participant": "PARTICIPANT", "annotator": "ANNOTATOR"}
_DOCUMENT = {
    "AUTHOR": "",
    "DATE": "2000-01-01T00:00:00Z",  # required, and fixed so that the same data gives the same bytes
    "FORMAT": "3.0",
    "VERSION": "3.0",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
_Times = dict[str, tuple[float, float]]  # milliseconds, by the annotation's id


def recognise_folder(folder: Path) -> bool:
    return any(folder.glob("[!.]*.eaf"))


def may_hold_labels(folder: Path) -> bool:
    return bool(files_below(folder, [".eaf"]))


def holds_field(level: str, name: str, value: object) -> bool:
    return level == "region" and name in (_TIER, *_OF_TIERS) and isinstance(value, str) and not ILLEGAL.search(value)


def read(path: Path, job: ReadJob) -> Dataset:
    files, drawings, rows = label_files(path, "elan"), Drawings(job), []
    for item, file in enumerate(files):
        root = parse_xml(file)
        if root.tag != "ANNOTATION_DOCUMENT":
            raise SpanboxError("is not an ELAN file: it has no <ANNOTATION_DOCUMENT>", file)
        if (unit := next(root.iterfind("HEADER"), root).get("TIME_UNITS", "milliseconds")) != "milliseconds":
            raise SpanboxError(f"counts {unit}; save it with a current ELAN, which counts milliseconds", file)
        main, *others = [each.attrib for each in root.iterfind("HEADER/MEDIA_DESCRIPTOR")] or [{}]
        name = base_name(unquote(main.get("MEDIA_URL", ""))) or bare_name(file)
        rows.append({"id": recording_id(name), "name": name})
        drawings.count("linked media beside the first, not used", *(base_name(m.get("MEDIA_URL", "")) for m in others))
        unread = {part.tag for part in root} - {"HEADER", "TIME_ORDER", "TIER", "LINGUISTIC_TYPE"}
        drawings.count("ELAN's settings, not carried", *sorted(unread))
        children = (tier.get("TIER_ID") for tier in root.iterfind("TIER[@PARENT_REF]"))
        drawings.lose("tiers whose link to a parent tier is not carried", *children)
        drawings.add_each(item, _spans(root, file, to_float(main.get("TIME_ORIGIN", "0")), drawings))
    return with_videos(drawings.dataset(items_of(rows, 1), files), files, path, job)


def _spans(root: Element, file: str, origin: float, drawings: Drawings) -> Iterator[Shape]:
    """`origin` is where in the recording ELAN's clock starts."""
    times = _aligned_times(root, drawings)
    _add_referring_times(root, times)
    for tier in root.iterfind("TIER"):
        name = tier.get("TIER_ID", "")
        about = {field: value for field, key in _OF_TIERS.items() if (value := tier.get(key))}
        for annotation in tier.iterfind("ANNOTATION/*"):
            id_, value = annotation.get("ANNOTATION_ID", ""), (annotation.findtext("ANNOTATION_VALUE") or "").strip()
            with drawings.record(*(place := (file, f"annotation {id_}"))):
                require(id_ in times, "has no time: its time slots, or the annotation that it refers to, are missing")
                seconds = finite((time + origin) / 1000 for time in times[id_])
                fields = about | ({_TIER: name} if value not in ("", name) else {})
                yield Shape("box", value or name, seconds, fields, place=place)


def _aligned_times(root: Element, drawings: Drawings) -> _Times:
    """Slots without a time lie evenly between those around them in their tier, as ELAN shows them."""
    listed = (slot for slot in root.iterfind("TIME_ORDER/TIME_SLOT") if "TIME_VALUE" in slot.attrib)
    slots = {slot.get("TIME_SLOT_ID"): to_float(slot.attrib["TIME_VALUE"]) for slot in listed}
    aligned = list(root.iter("ALIGNABLE_ANNOTATION"))
    for tier in root.iterfind("TIER"):  # a parent comes before its children
        ends = [(own.get("TIME_SLOT_REF1"), own.get("TIME_SLOT_REF2")) for own in tier.iter("ALIGNABLE_ANNOTATION")]
        following = dict(ends)
        for start, end in ends:
            chain = [start, end]
            while start in slots and chain[-1] not in slots and chain[-1] in following:
                chain.append(following.pop(chain[-1]))
            if len(chain) > 2 and chain[-1] in slots:
                step = (slots[chain[-1]] - slots[start]) / (len(chain) - 1)
                slots |= {slot: slots[start] + step * at for at, slot in enumerate(chain[1:-1], 1)}
                drawings.count("time slots without a time, spread evenly between their neighbours", *chain[1:-1])
    pairs = {own.get("ANNOTATION_ID", ""): (own.get("TIME_SLOT_REF1"), own.get("TIME_SLOT_REF2")) for own in aligned}
    return {id_: (slots[start], slots[end]) for id_, (start, end) in pairs.items() if start in slots and end in slots}


def _add_referring_times(root: Element, times: _Times) -> None:
    """The annotations of a tier that refer to the same parent share its time equally."""
    children: dict[str | None, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for number, tier in enumerate(root.iterfind("TIER")):
        for child in tier.iter("REF_ANNOTATION"):
            children[child.get("ANNOTATION_REF")][number].append(child.get("ANNOTATION_ID", ""))
    waiting = list(times)
    while waiting:
        start, end = times[parent := waiting.pop()]
        for siblings in children.pop(parent, {}).values():
            step = (end - start) / len(siblings)
            times |= {id_: (start + at * step, start + (at + 1) * step) for at, id_ in enumerate(siblings)}
            waiting += siblings


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    items, regions = dataset.items, dataset.regions
    texts = list(map(_document, items.name, items.path, shapes_by_item(dataset), strict=True))
    write_videos(items, folder, file_names(items, ".eaf"), texts)
    rounded = (np.abs(regions.corners.round(3) - regions.corners) > 1e-6).any(1)
    return tally("spans rounded to ELAN's milliseconds", items.name[regions.item[rounded]])


def _document(name: str, path: str, spans: list[Shape]) -> str:
    root = Element("ANNOTATION_DOCUMENT", _DOCUMENT)
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    kind = mimetypes.guess_type(path or name)[0] or "unknown"
    address = Path(path or f"/{base_name(name)}").absolute().as_uri()
    SubElement(
        header, "MEDIA_DESCRIPTOR", MEDIA_URL=address, MIME_TYPE=kind, RELATIVE_MEDIA_URL=f"./{base_name(address)}"
    )
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(spans))
    order, slots = SubElement(root, "TIME_ORDER"), list[tuple[int, str]]()
    tiers: dict[str, tuple[Element, int]] = {}  # with the end of its last annotation
    for number, span in enumerate(sorted(spans, key=lambda span: span.numbers), 1):
        start, end = (round(1000 * time) for time in span.numbers)
        end = max(end, start + 1)
        about = {key: span.fields[field] for field, key in _OF_TIERS.items() if field in span.fields}
        tier_id = wanted = span.fields.get(_TIER) or span.label
        copy = 1  # the annotations of one tier may not overlap
        while tier_id in tiers and (tiers[tier_id][1] > start or _about(tiers[tier_id][0]) != about):
            tier_id = f"{wanted} ({(copy := copy + 1)})"
        tier = tiers[tier_id][0] if tier_id in tiers else SubElement(root, "TIER", about, TIER_ID=tier_id)
        tier.set("LINGUISTIC_TYPE_REF", _TYPE)
        tiers[tier_id] = tier, end
        ends = {"TIME_SLOT_REF1": f"ts{2 * number - 1}", "TIME_SLOT_REF2": f"ts{2 * number}"}
        own = SubElement(SubElement(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", ends, ANNOTATION_ID=f"a{number}")
        SubElement(own, "ANNOTATION_VALUE").text = span.label
        slots += zip((start, end), ends.values(), strict=True)
    for time, slot in sorted(slots, key=lambda slot: slot[0]):
        SubElement(order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(time))
    SubElement(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID=_TYPE, TIME_ALIGNABLE="true", GRAPHIC_REFERENCES="false")
    return xml_text(root)


def _about(tier: Element) -> dict[str, str]:
    return {key: value for key, value in tier.items() if key in _OF_TIERS.values()}
