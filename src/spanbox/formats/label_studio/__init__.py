"""Label Studio's JSON and JSON-MIN: a list of tasks, with coordinates in percent of the picture."""

import lazy_loader

# Every JSON file is asked whether it is Label Studio's, which needs none of the rest.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "recognition": ["is_label_file"],
        "reader": ["read", "recognise_folder"],
        "tasks": ["LABELS"],
        "writer": ["holds_field", "write"],
    },
)
