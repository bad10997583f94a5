"""Filter, augment, convert, split, merge and audit data sets."""

import lazy_loader

# The public names stand in __init__.pyi. Each is imported on first use, so a light command stays light.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
