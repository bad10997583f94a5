"""Audit labels, train and score detectors, pick thresholds that hold, ship, and measure in video."""

import lazy_loader

# The public names stand in __init__.pyi. Each is imported on first use, so a light command stays light.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
