"""Scores of trackers: HOTA, MOTA and IDF1, as TrackEval defines them."""
