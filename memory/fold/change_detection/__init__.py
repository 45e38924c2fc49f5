"""The persistence filter, its inverse sensor model, and a cache of earlier views."""
