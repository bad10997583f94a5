"""One module for each file format. Every format's conventions end here."""
