"""Label Studio's JSON and JSON-MIN: a list of tasks, with coordinates in percent of the picture."""

from spanbox.formats.label_studio.reader import read, recognise_folder
from spanbox.formats.label_studio.tasks import LABELS, is_label_file
from spanbox.formats.label_studio.writer import holds_field, write

__all__ = ["LABELS", "holds_field", "is_label_file", "read", "recognise_folder", "write"]
