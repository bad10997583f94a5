"""Whole-or-nothing outputs, workers and progress."""
