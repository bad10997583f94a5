"""The public functions that compose loading, computing and rendering."""
