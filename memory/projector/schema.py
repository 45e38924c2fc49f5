"""Creates the graph's uniqueness constraints and indexes."""

from scenemem.cypher.client import GraphClient
from scenemem.cypher.results import StatementError

# Each has a statement in cypher/schema/, and is named "scenemem_<name>" in Neo4j.
CONSTRAINTS = ("scene", "session", "floor", "room", "place", "object", "scene_concept", "lesson", "zone", "obstruction")
INDEXES = ("object_offset", "place_offset", "room_offset", "state_since", "state_until", "obstruction_clearance")


def ensure_schema(graph: GraphClient) -> None:
    """Create whatever is missing, and migrate the shared concepts of fold version 1. Safe to call concurrently."""
    online_names = {row["name"] for row in graph.read("schema/list") if row["is_online"]}
    if "scenemem_concept" in online_names:
        graph.write("schema/drop_shared_concepts")
        graph.write("schema/drop_shared_constraint")
    for name in (*CONSTRAINTS, *INDEXES):
        if f"scenemem_{name}" not in online_names:
            try:
                graph.write(f"schema/{name}")
            except StatementError as error:
                if not error.code.endswith("AlreadyExists"):  # IF NOT EXISTS does not cover concurrent creation
                    raise
            if name in INDEXES:
                graph.write("schema/await", name=f"scenemem_{name}")
