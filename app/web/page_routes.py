"""Internal routes of the web page. They change with the page, so the OpenAPI document omits them."""

import sys
from functools import lru_cache
from typing import Any

from fastapi import APIRouter, Response

from scenemem.memory.fields import ConceptKind
from scenemem.memory.rows import ROW_KEY_GETTERS
from scenemem.query.history import get_history
from scenemem.scene_memory import SceneMemory
from scenemem.web.dependencies import make_json_response
from scenemem.web.dsrg_relations import get_target_relations
from scenemem.web.map_layers import MapLayerBuilder
from scenemem.web.room_polygons import read_room_polygons

MAX_CACHED_SCENES = 8
NO_LIMIT = sys.maxsize


def create_router(memory: SceneMemory) -> APIRouter:
    router, store = APIRouter(), memory.store

    @lru_cache(MAX_CACHED_SCENES)
    def get_layer_builder(scene: str) -> MapLayerBuilder:
        return MapLayerBuilder(store, scene)

    @router.get("/rows")
    def get_rows(scene: str, since: str | None = None) -> Response:
        """Return the rows changed after version `since` as (key, row) pairs. A deleted row is null."""
        if since == store.get_version(store.resolve_scene(scene)):
            return make_json_response({"version": since})
        version, is_full, removed, changed = store.read_changes("follow/page", scene, since)
        tables = {
            table_name: [
                *((_serialize_key(key), None) for key in removed[table_name]),
                *((_serialize_key(get_key(row)), row) for row in changed[table_name]),
            ]
            for table_name, get_key in ROW_KEY_GETTERS.items()
            if table_name in changed
        }
        return make_json_response({"version": version, "whole": is_full, "tables": tables})

    @router.get("/traces")
    def get_trajectory(scene: str, since: str | None = None) -> Response:
        return make_json_response(get_layer_builder(store.resolve_scene(scene)).get_segments(since))

    @router.get("/outlines")
    def get_room_polygons(scene: str) -> Response:
        return make_json_response(read_room_polygons(store, store.resolve_scene(scene)))

    @router.get("/relations")
    def get_relations(scene: str, target: str, kind: ConceptKind | None = None) -> Response:
        return make_json_response(get_target_relations(store, store.resolve_scene(scene), target, kind))

    @router.get("/evidence")
    def get_evidence(scene: str, id: str, session: str) -> Response:
        return make_json_response(
            get_history(store, id, scene=scene, frames=NO_LIMIT, spots=NO_LIMIT, session=session).evidence
        )

    return router


def _serialize_key(key: Any) -> Any:
    return "\n".join(key) if isinstance(key, tuple) else key
