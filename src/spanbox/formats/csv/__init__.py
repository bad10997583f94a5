"""CSV files and spreadsheets of boxes or spans, one a row. From 0: `xmax - xmin` is the width."""

from spanbox.formats.csv.reader import is_label_file, read, recognise
from spanbox.formats.csv.writer import LABELS, detections_text, holds_field, table_text, write

__all__ = ["LABELS", "detections_text", "holds_field", "is_label_file", "read", "recognise", "table_text", "write"]
