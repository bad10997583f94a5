"""YOLO: a YAML file of class names and splits, and a text file for each image of normalised boxes or polygons."""
