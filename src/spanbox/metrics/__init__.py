"""Match detections to truth, and turn the matches into scores and thresholds."""
