"""Things that are trained on a data set and then find regions."""
