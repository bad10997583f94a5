"""YOLO: a YAML file of class names and splits, and a text file for each image of normalised boxes or shapes."""

import lazy_loader

# Scoring any format asks `layout` how YOLO would number the classes, and needs none of the rest.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "description": ["recognise_folder"],
        "layout": ["image_folders", "is_label_file"],
        "reader": ["read"],
        "results": ["count_detection_files", "read_detections"],
        "writer": ["WRITERS", "holds_field"],
    },
)
