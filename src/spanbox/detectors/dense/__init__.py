"""A compact one-stage detector on a pretrained backbone."""
