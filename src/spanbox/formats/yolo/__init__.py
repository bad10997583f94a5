"""YOLO: a YAML file of class names and splits, and a text file for each image of normalised boxes or polygons."""

from spanbox.formats.yolo.layout import image_folders, recognise_folder
from spanbox.formats.yolo.reader import count_detection_files, read, read_detections
from spanbox.formats.yolo.writer import write

__all__ = ["count_detection_files", "image_folders", "read", "read_detections", "recognise_folder", "write"]
