"""Small-object hypotheses: segments of single RGB-D frames, and their association across views."""
