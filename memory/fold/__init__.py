"""The fold: a pure reduction of a scene's event log to its scene graph.

It uses no clock, randomness or I/O, and never depends on set iteration order. `runner` drives it, and `scene_state`
dispatches each event to one of the subpackages:

- `tracking`: tracks, the objects that link them across sessions, and re-identification.
- `change_detection`: the depth evidence and the cached views that decide whether an object is still present.
- `sessions`: session alignment, drift and clock correction, and retroactive amendments.
- `places`: the waypoint graph, its clustering into places, and room association.
- `stages`: the per-frame pipeline, from data association to relocation.
- `annotations`: user corrections, visual exemplars and relation priors.
"""

# Increment on any change to the rows: graphs and indexes of an earlier version are rebuilt.
FOLD_VERSION = 19
