"""The types and geometry that boxes and spans share."""
