"""COCO JSON: data sets and results. `bbox` is `[x, y, width, height]`."""

from spanbox.formats.coco.reader import is_label_file, read, recognise
from spanbox.formats.coco.writer import LABELS, detections_text, holds_field, write

__all__ = ["LABELS", "detections_text", "holds_field", "is_label_file", "read", "recognise", "write"]
