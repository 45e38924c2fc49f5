"""Exports a scene graph to NetworkX, node-link JSON and GraphML."""

import html
import json
import re
from typing import IO, TYPE_CHECKING, Any

from scenemem.query.export.snapshot import Snapshot
from scenemem.query.export.table import flatten_object, flatten_position

if TYPE_CHECKING:
    import networkx

_GRAPHML_TYPES = {str: "string", float: "double", int: "long", bool: "boolean"}
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def to_networkx(snapshot: Snapshot) -> "networkx.Graph":
    """Return the rooms, places and objects, keyed by id. Everything has a `type`; CONNECTS edges have a `length`.

    The graph is undirected, so an ON or NEXT_TO edge names its `subject`: the object that is on the other.
    """
    import networkx

    graph = networkx.Graph(name=snapshot.scene)

    def add_node(node_type: str, row: dict[str, Any], values: dict[str, Any]) -> None:
        attributes = {key: value for key, value in values.items() if value is not None and key != "id"}
        graph.add_node(row["id"], type=node_type, **attributes)
        for key, relation in (("room_id", "IN_ROOM"), ("place", "SEES")):
            if row.get(key) in graph:
                graph.add_edge(row[key], row["id"], type=relation)

    for room in snapshot.rooms:
        add_node("Room", room, {key: room[key] for key in ("category", "name", "level")} | flatten_position(room))
    for place in snapshot.places:
        add_node(
            "Place", place, {key: place[key] for key in ("kind", "room", "level", "visited")} | flatten_position(place)
        )
    for row in snapshot.objects:
        add_node("Object", row, flatten_object(row))
    graph.add_weighted_edges_from(snapshot.iterate_edges(), weight="length", type="CONNECTS")
    for row in snapshot.relations:
        if row["subject"] in graph and row["object"] in graph:  # the scene may have changed since they were read
            graph.add_edge(row["subject"], row["object"], type=row["kind"], subject=row["subject"])
    return graph


def write_node_link(snapshot: Snapshot, file: IO[bytes]) -> None:
    import networkx

    file.write(json.dumps(networkx.node_link_data(to_networkx(snapshot), edges="edges")).encode() + b"\n")


def write_graphml(snapshot: Snapshot, file: IO[bytes]) -> None:
    """Stream GraphML to `file`. NetworkX's writer builds an element tree first, and is several times slower."""
    graph = to_networkx(snapshot)
    elements_by_tag = {
        "node": [(f'id="{_escape_xml(node_id)}"', values) for node_id, values in graph.nodes(data=True)],
        "edge": [
            (f'source="{_escape_xml(source)}" target="{_escape_xml(target)}"', values)
            for source, target, values in graph.edges(data=True)
        ],
    }
    file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n')
    for tag, elements in elements_by_tag.items():
        for key, value_type in {key: type(value) for _, values in elements for key, value in values.items()}.items():
            type_name = _GRAPHML_TYPES[value_type]
            file.write(f'<key id="{tag}_{key}" for="{tag}" attr.name="{key}" attr.type="{type_name}"/>\n'.encode())
    file.write(b'<graph edgedefault="undirected">\n')
    for tag, elements in elements_by_tag.items():
        for xml_attributes, values in elements:
            data = "".join([f'<data key="{tag}_{key}">{_escape_xml(value)}</data>' for key, value in values.items()])
            file.write(f"<{tag} {xml_attributes}>{data}</{tag}>\n".encode())
    file.write(b"</graph>\n</graphml>\n")


def _escape_xml(value: str | float) -> str:
    return html.escape(_INVALID_XML_CHARACTERS.sub("\ufffd", value)) if isinstance(value, str) else str(value).lower()
