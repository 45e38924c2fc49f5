"""Exploration from RGB alone: the floor segmenter, the map and nodes that IPM gives, and the SNA dataset."""
