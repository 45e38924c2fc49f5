"""Builds the SG-Memo's rows: places, the edges between them, rooms and floors.

Within this module, a place is identified by the index of its leader node.
"""

from collections.abc import Collection, Mapping

from scenemem.memory.fold.places.waypoint_graph import KIND_PRIORITY, WaypointNode
from scenemem.memory.rows import PlaceRow, RoomRow
from scenemem.memory.rows.diff import TrackedTables, round_point, to_milliseconds
from scenemem.memory.rows.floors import FloorHistogram
from scenemem.memory.rows.obstructions import ObstructionBuilder
from scenemem.memory.rows.place_edges import (
    CrossingEdge,
    build_place_edge_row,
    list_edge_segments,
    list_member_segments,
    make_place_id,
)
from scenemem.memory.rows.rooms import PlaceSummary, find_regions, find_room_centre, split_region_into_rooms


class PlaceRowBuilder:
    def __init__(
        self, nodes: Mapping[int, WaypointNode], tracked_tables: TrackedTables, obstruction_builder: ObstructionBuilder
    ) -> None:
        self._nodes, self._tracked_tables, self._obstruction_builder = nodes, tracked_tables, obstruction_builder
        self._floor_histogram = FloorHistogram()
        self._summaries: dict[int, PlaceSummary] = {}
        self._place_ids: dict[int, str] = {}  # outlives a node that is rolled back, so that its rows can be deleted
        self._room_ids: dict[int, str] = {}
        self._places_by_area: dict[str, set[int]] = {}
        self.dirty_areas: dict[str, None] = {}

    def get_place_row(self, node: WaypointNode) -> PlaceRow:
        row = self._tracked_tables.tables.places[self._place_ids[node.leader_index]]
        assert row
        return row

    def build_area_row(self, area_id: str, room_name: str | None) -> RoomRow | None:
        """Return the room row of an area, or None if the area has no places."""
        if not (places := sorted(self._places_by_area.get(area_id, ()))):
            return None
        first = self._summaries[places[0]]
        # A user may have named the room before it became an area.
        room_name = room_name or max(self._summaries[place].room_name or (0, "") for place in places)[1] or None
        return RoomRow(area_id, str(first.category), room_name, find_room_centre(self._summaries, places), first.level)

    def update_places(self, dirty_nodes: Collection[int]) -> list[int]:
        """Update the rows for changed or deleted nodes. Return the places whose rows may have changed."""
        nodes, place_ids, tracked = self._nodes, self._place_ids, self._tracked_tables
        dirty_places = {*dirty_nodes, *(nodes[index].leader_index for index in dirty_nodes if index in nodes)}
        if self._update_floors(dirty_nodes):
            dirty_places.update(
                place
                for place, summary in self._summaries.items()
                if summary.level != self._floor_histogram.get_level(summary.position[2])
            )
        place_ids.update((place, make_place_id(nodes[place])) for place in dirty_places if place in nodes)

        representatives: dict[int, WaypointNode] = {}
        room_seeds: set[int] = set()
        for place in sorted(dirty_places):
            old, new = self._summaries.pop(place, None), None
            if place in nodes and nodes[place].member_indices:
                new = self._summaries[place] = self._update_place(nodes[place], dirty_places, representatives)
            elif old:
                tracked.set_row("places", place_ids[place], None)
                self._obstruction_builder.update_way((place_ids[place], place_ids[place]), {})
            old_neighbours, new_neighbours = old.neighbours if old else (), new.neighbours if new else ()
            for neighbour in set(old_neighbours).difference(new_neighbours):
                key = (place_ids[min(place, neighbour)], place_ids[max(place, neighbour)])
                tracked.set_row("ways", key, None)
                self._obstruction_builder.update_way(key, {})
            if old != new:
                for summary, update_set in ((old, set.discard), (new, set.add)):
                    if summary and summary.area_id:
                        update_set(self._places_by_area.setdefault(summary.area_id, set()), place)
                        self.dirty_areas[summary.area_id] = None
                room_seeds.update([place], old_neighbours, new_neighbours)
        return [place for place in dirty_places.union(self._update_rooms(room_seeds)) if place in self._summaries]

    def _update_floors(self, dirty_nodes: Collection[int]) -> bool:
        """Update the floor rows, and return whether a height may now map to another level."""
        histogram, tracked = self._floor_histogram, self._tracked_tables
        for index in dirty_nodes:
            histogram.update_node(index, self._nodes.get(index))
        has_changed = histogram.update_floors()
        for level in range(1, max(len(histogram.rows), len(tracked.tables.floors)) + 1):
            tracked.set_row("floors", level, histogram.rows[level - 1] if level <= len(histogram.rows) else None)
        return has_changed

    def _get_representative(self, place: int, cache: dict[int, WaypointNode]) -> WaypointNode:
        """Return the node that gives a place its position and kind: the first member of the highest priority."""
        if place not in cache:
            members = [self._nodes[index] for index in self._nodes[place].member_indices]
            cache[place] = members[0] if len(members) == 1 else max(members, key=lambda node: KIND_PRIORITY[node.kind])
        return cache[place]

    def _update_place(
        self, leader: WaypointNode, dirty_places: set[int], representatives: dict[int, WaypointNode]
    ) -> PlaceSummary:
        """Write the rows of one place and of its edges, and return its summary."""
        nodes, tracked, place, place_id = self._nodes, self._tracked_tables, leader.index, self._place_ids[leader.index]
        members = [nodes[index] for index in leader.member_indices]
        representative = self._get_representative(place, representatives)
        room_votes: dict[str, int] = {}
        edges_by_neighbour: dict[int, list[CrossingEdge]] = {}
        for node in members:
            for category, count in node.room_votes.items():
                room_votes[category] = room_votes.get(category, 0) + count
            for index, edge in node.edges.items():
                other = nodes[index]
                if other.leader_index != place:
                    crossing = (node, other, edge) if place < other.leader_index else (other, node, edge)
                    edges_by_neighbour.setdefault(other.leader_index, []).append(crossing)
        for neighbour, crossing_edges in edges_by_neighbour.items():
            if (
                neighbour > place or neighbour not in dirty_places
            ):  # otherwise the neighbour has already written this row
                start = self._get_representative(min(place, neighbour), representatives)
                end = self._get_representative(max(place, neighbour), representatives)
                edge_row = build_place_edge_row(nodes, start, end, crossing_edges)
                key = (edge_row.start, edge_row.end)
                tracked.set_row("ways", key, edge_row)
                self._obstruction_builder.update_way(key, list_edge_segments(edge_row, start, end, crossing_edges))
        self._obstruction_builder.update_way((place_id, place_id), list_member_segments(members))

        old_row = tracked.tables.places.get(place_id)
        visit_times = [node.last_visit_time for node in members if node.last_visit_time is not None]
        area = leader.area or next((node.area for node in members if node.area), None)
        row = PlaceRow(
            id=place_id,
            kind=representative.kind,
            position=round_point(representative.position),
            visited=leader.is_visited,
            abandoned=leader.is_abandoned,
            room=area.category if area else max(room_votes, key=room_votes.__getitem__, default=None),
            room_id=area.id if area else self._room_ids.get(place),
            level=self._floor_histogram.get_level(representative.position[2]),
            objects=old_row.objects if old_row else (),
            since=to_milliseconds(min(node.first_time for node in members)),
            spots=tuple(round_point(node.position) for node in members) if len(members) > 1 else (),
            last_visited=to_milliseconds(max(visit_times)) if visit_times else None,
        )
        tracked.set_row("places", place_id, row)
        return PlaceSummary(
            category=row.room,
            level=row.level,
            is_room_entry=row.kind == "room_entry",
            position=row.position,
            neighbours=tuple(sorted(edges_by_neighbour)),
            room_name=max((node.room_name for node in members if node.room_name), default=None),
            area_id=area.id if area else None,
        )

    def _update_rooms(self, seed_places: set[int]) -> list[int]:
        """Segment the regions that contain `seed_places` into rooms. Return the places whose room has changed."""
        summaries, tracked = self._summaries, self._tracked_tables
        new_room_ids: dict[int, str | None] = dict.fromkeys(seed_places)
        room_rows: dict[str, RoomRow] = {}
        for region in find_regions(summaries, sorted(seed_places)):
            for room in split_region_into_rooms(summaries, region):
                first, room_id = summaries[room[0]], f"r-{self._nodes[room[0]].id}"
                latest_name = max(filter(None, (summaries[place].room_name for place in room)), default=None)
                room_rows[room_id] = RoomRow(
                    id=room_id,
                    category=str(first.category),
                    name=latest_name[1] if latest_name else None,
                    position=find_room_centre(summaries, room),
                    level=first.level,
                )
                new_room_ids.update(dict.fromkeys(room, room_id))
        reassigned_places = []
        for place, new_room_id in sorted(new_room_ids.items()):
            old_room_id = self._room_ids.pop(place, None)
            if old_room_id and old_room_id not in room_rows:
                tracked.set_row("rooms", old_room_id, None)
            if new_room_id:
                self._room_ids[place] = new_room_id
            if old_room_id != new_room_id and place in summaries:
                row = self.get_place_row(self._nodes[place])
                tracked.set_row("places", row.id, row._replace(room_id=summaries[place].area_id or new_room_id))
                reassigned_places.append(place)
        for room_id, room_row in room_rows.items():
            tracked.set_row("rooms", room_id, room_row)
        return reassigned_places
