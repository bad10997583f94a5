"""YOLO: a YAML file of class names and splits, and a text file for each image of normalised boxes or shapes."""

from spanbox.formats.yolo.description import recognise_folder
from spanbox.formats.yolo.layout import image_folders, is_label_file
from spanbox.formats.yolo.reader import read
from spanbox.formats.yolo.results import count_detection_files, read_detections
from spanbox.formats.yolo.writer import WRITERS, holds_field

__all__ = [
    "WRITERS",
    "count_detection_files",
    "holds_field",
    "image_folders",
    "is_label_file",
    "read",
    "read_detections",
    "recognise_folder",
]
