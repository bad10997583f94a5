"""MOTChallenge's text files: `frame, id, left, top, width, height, confidence, ...`, with frames and pixels from 1."""

from spanbox.formats.mot.layout import is_label_file, recognise, recognise_folder
from spanbox.formats.mot.reader import read
from spanbox.formats.mot.writer import detections_text, holds_field, write

__all__ = ["detections_text", "holds_field", "is_label_file", "read", "recognise", "recognise_folder", "write"]
