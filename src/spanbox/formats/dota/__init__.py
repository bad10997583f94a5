"""DOTA: a text file of quadrilaterals for each image, and a results file for each class. Pixels, with no "+1"."""

from spanbox.formats.dota.labels import holds_field, is_label_file, read, recognise, recognise_folder, write
from spanbox.formats.dota.results import count_detection_files, read_detections
from spanbox.formats.twin_folders import image_folders

__all__ = [
    "count_detection_files",
    "holds_field",
    "image_folders",
    "is_label_file",
    "read",
    "read_detections",
    "recognise",
    "recognise_folder",
    "write",
]
