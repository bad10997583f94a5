"""What knows no label format: bytes, numbers, tables, arrays, settings, spanbox's own files, and names."""
