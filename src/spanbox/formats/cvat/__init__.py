"""CVAT's XML 1.1, for pictures and for videos. Coordinates are continuous, and frames count from 0."""

from spanbox.formats.cvat.reader import is_label_file, read, recognise_folder
from spanbox.formats.cvat.writer import holds_field, image_folders, write

__all__ = ["holds_field", "image_folders", "is_label_file", "read", "recognise_folder", "write"]
