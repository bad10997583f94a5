"""A sliding-window detector on comparison trees, with early rejection. It needs no PyTorch."""
