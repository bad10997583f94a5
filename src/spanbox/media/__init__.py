"""Image and video headers, decoding, warping and hashing."""
