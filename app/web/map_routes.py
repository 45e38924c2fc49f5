"""The routes of maps: the export, and the page's dense map."""

import shutil
from functools import lru_cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated, Literal
from zipfile import ZIP_DEFLATED, ZipFile

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from scenemem.scene_memory import SceneMemory
from scenemem.web.dependencies import SceneParameter, TimeParameter, make_json_response
from scenemem.web.map_tiles import MAX_LEVEL, MapTileBuilder

MAX_CACHED_SCENES = 8
MAX_HEIGHT_M = 1e9


def create_router(memory: SceneMemory) -> APIRouter:
    router = APIRouter()

    @router.get("/map", name="map", response_class=FileResponse)
    def export_map(
        format: Literal["pgm", "ply", "glb", "rrd"],
        scene: SceneParameter = None,
        at: TimeParameter = None,
        level: int | None = None,
    ) -> FileResponse:
        """Return a point cloud, a Rerun recording or, for `pgm`, a ZIP of the Nav2 map and its keep-out mask."""
        directory = Path(mkdtemp(prefix="scenemem-map-"))
        try:
            path, *others = memory.export_map(directory / f"map.{format}", scene=scene, at=at, level=level)
            if others:
                with ZipFile(directory / "map.zip", "w", ZIP_DEFLATED) as archive:
                    for file in (path, *others):
                        archive.write(file, file.name)
                path = directory / "map.zip"
        except BaseException:
            shutil.rmtree(directory)
            raise
        return FileResponse(path, filename=path.name, background=BackgroundTask(shutil.rmtree, directory))

    @lru_cache(MAX_CACHED_SCENES)
    def get_tile_builder(scene: str) -> MapTileBuilder:
        return MapTileBuilder(memory.store, scene)

    @router.get("/page/submaps", include_in_schema=False)
    def get_submaps(scene: str, since: str | None = None) -> Response:
        return make_json_response(get_tile_builder(memory.store.resolve_scene(scene)).update_index(since))

    @router.get("/page/tile", include_in_schema=False)
    def get_tile(
        scene: str,
        level: Annotated[int, Query(ge=0, le=MAX_LEVEL)],
        x: int,
        y: int,
        min_z: float = -MAX_HEIGHT_M,
        max_z: float = MAX_HEIGHT_M,
    ) -> Response:
        vertices = get_tile_builder(memory.store.resolve_scene(scene)).read_tile(level, x, y, min_z, max_z)
        return Response(vertices, media_type="application/octet-stream")

    return router
