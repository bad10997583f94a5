"""Instance masks: a PNG file for each picture, whose values number its instances. 0 is the background."""

from spanbox.formats.masks.reader import may_hold_labels, read, recognise_folder
from spanbox.formats.masks.writer import write
from spanbox.formats.twin_folders import image_folders

__all__ = ["image_folders", "may_hold_labels", "read", "recognise_folder", "write"]
