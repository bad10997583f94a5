"""Pascal VOC: an XML file for each image, and a results file for each class. From 1, with both ends included."""

from spanbox.formats.voc.reader import is_label_file, read, recognise_folder
from spanbox.formats.voc.results import count_detection_files, read_detections
from spanbox.formats.voc.writer import holds_field, write

__all__ = [
    "count_detection_files",
    "holds_field",
    "is_label_file",
    "read",
    "read_detections",
    "recognise_folder",
    "write",
]
