"""A light Structured Segment Network (Zhao et al., 2017) on snippet features."""
