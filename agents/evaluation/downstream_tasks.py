"""ABot-Explorer's downstream tasks on an explored scene graph: room identification and node grounding.

The descriptions are generated from the ground truth, and any room or node that fits one is a correct answer.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np
import shapely
from pydantic import BaseModel

from scenemem.agents.models import Llm
from scenemem.agents.sim.house import House, SimObject, SimRoom
from scenemem.memory.geometry.points import Point
from scenemem.query.lookup import Lookup
from scenemem.query.sg_memo import build_sg_memo, to_compact_json

GROUNDING_RADIUS_M = 2.0  # as in the paper
ROOM_DESCRIPTION_LABELS = 2
NODES_PER_ROOM = 3
GROUNDING_PROMPT = """This is a robot's scene graph of a building:
{memo}
Give the id of the node that is {relation} {description}."""

TargetKind = Literal["room", "place"]
Grounder = Callable[[str, TargetKind], Point | None]  # maps a description to a position in the scene graph


class Target(NamedTuple):
    room: SimRoom
    position: Point | None = None  # None if anywhere in the room is correct


Queries = dict[str, list[Target]]  # the correct answers, by description


def _iter_room_objects(house: House) -> Iterator[tuple[SimRoom, list[SimObject]]]:
    """Yield each room with its objects, largest first."""
    objects = sorted(house.objects, key=lambda obj: -math.prod(obj.size))
    rooms = [house.find_room(obj.position) for obj in objects]
    for room in house.rooms:
        yield room, [obj for obj, object_room in zip(objects, rooms, strict=True) if object_room is room]


def generate_room_queries(house: House) -> Queries:
    """Describe each room by its category and its largest objects."""
    room_labels = [(room, list(dict.fromkeys(obj.label for obj in objs))) for room, objs in _iter_room_objects(house)]
    queries = {}
    for room, all_labels in room_labels:
        labels = all_labels[:ROOM_DESCRIPTION_LABELS]
        description = f"the {room.category}" + (f" with the {' and the '.join(labels)}" if labels else "")
        queries[description] = [
            Target(other)
            for other, other_labels in room_labels
            if other.category == room.category and set(labels) <= set(other_labels)
        ]
    return queries


def generate_node_queries(house: House) -> Queries:
    """Describe the navigable point beside each room's largest objects by the object, its neighbour and the room."""
    targets: defaultdict[str, list[Target]] = defaultdict(list)
    descriptions = []
    for room, objects in _iter_room_objects(house):
        free_space = room.outline & house.get_storey((0, 0, room.floor_z)).free_space
        for rank, obj in enumerate([] if free_space.is_empty else objects):
            others = [other for other in objects if other.label != obj.label]
            neighbour = min(others, key=lambda other: math.dist(other.position, obj.position), default=None)
            relation = f" near the {neighbour.label}" if neighbour else ""
            description = f"the {obj.label}{relation} in the {room.category}"
            x, y = shapely.shortest_line(free_space, obj.footprint.centroid).coords[0]
            targets[description].append(Target(room, (x, y, room.floor_z)))
            if rank < NODES_PER_ROOM:
                descriptions.append(description)
    return {description: targets[description] for description in descriptions}


def make_lookup_grounder(lookup: Lookup, scene: str) -> Grounder:
    """Answer with the top match of `find`, which needs no LLM."""

    def ground_description(description: str, kind: TargetKind) -> Point | None:
        return next((match.position for match in lookup.find(description, scene=scene, kind=kind, k=1)), None)

    return ground_description


# The response schema. A docstring here would become part of the prompt.
class _NodeReply(BaseModel):
    id: str


def make_llm_grounder(llm: Llm, lookup: Lookup, scene: str) -> Grounder:
    """Answer as the paper does: an LLM selects a node of the serialised SG-Memo."""
    memo = build_sg_memo(lookup.store, lookup, scene=scene)
    positions: dict[str, Point] = {node["id"]: tuple(node["position"]) for node in memo["nodes"]}

    def ground_description(description: str, kind: TargetKind) -> Point | None:
        relation = "inside" if kind == "room" else "nearest to"
        prompt = GROUNDING_PROMPT.format(memo=to_compact_json(memo), relation=relation, description=description)
        reply = llm.ask(prompt, _NodeReply)
        return positions.get(reply.id) if reply else None

    return ground_description


def evaluate_downstream_tasks(house: House, ground_description: Grounder) -> dict[str, float]:
    """Return each task's success rate. A description with no answer is a failure."""

    def compute_success_rate(queries: Queries, kind: TargetKind) -> float:
        successes = [
            (answer := ground_description(description, kind)) is not None
            and any(
                house.find_room(answer) is room and math.dist(answer, position or answer) <= GROUNDING_RADIUS_M
                for room, position in targets
            )
            for description, targets in queries.items()
        ]
        return float(np.mean(successes)) if successes else 1.0

    return {
        "room_identification": compute_success_rate(generate_room_queries(house), "room"),
        "node_grounding": compute_success_rate(generate_node_queries(house), "place"),
    }
