"""SR-Nav: zero-shot object goal navigation guided by spatial relations, extended with long-term scene memory.

Equation numbers refer to the SR-Nav paper. Its three parts are:

- DSRG, the Dynamic Spatial Relationship Graph: `agents.priors` and `refinement`.
- RAMM, the Relation-aware Matching Module: `ramm`, `relation_matching` and `vlm_verification`.
- DRPM, the Dynamic Relationship Planning Module: `cues`, `value_map`, `context_objects` and `frontier_scoring`.
"""
