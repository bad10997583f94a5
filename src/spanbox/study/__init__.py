"""Recipes times seeds with one detector, as one comparison; and the demo."""
