"""Routes of the page's Cypher console. A query is cancelled when its client disconnects."""

import asyncio
import io
import re
import threading
from collections.abc import Iterator
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool

from scenemem.cypher.query_screening import screen_query
from scenemem.cypher.results import Rows
from scenemem.memory.store import Store
from scenemem.query.cookbook import format_value, write_csv
from scenemem.query.disambiguation import is_entity_id
from scenemem.scene_memory import SceneMemory
from scenemem.web.dependencies import make_json_response
from scenemem.web.read_routes import CypherRequest

MAX_TABLE_ROWS = 200
MAX_MAP_ROWS = 20_000
MAX_CELL_LENGTH = 300
DISCONNECT_POLL_S = 0.2  # interval between checks for a client disconnect


def create_router(memory: SceneMemory) -> APIRouter:
    router, store = APIRouter(), memory.store

    async def run_cancellable(request: Request, cypher_request: CypherRequest) -> Rows:
        cancel_event = threading.Event()
        task = asyncio.ensure_future(run_in_threadpool(cypher_request.run, memory, cancel_event))
        while not (await asyncio.wait([task], timeout=DISCONNECT_POLL_S))[0]:
            if await request.is_disconnected():
                cancel_event.set()
        return task.result()

    @router.post("/cypher")
    async def run_query(request: Request, scene: str, cypher_request: CypherRequest) -> Response:
        rows = await run_cancellable(request, cypher_request)
        return await run_in_threadpool(lambda: make_json_response(_format_result(store, scene, cypher_request, rows)))

    @router.post("/cypher.{file_format}")
    async def download_result(
        request: Request, file_format: Literal["csv", "json"], cypher_request: CypherRequest
    ) -> Response:
        return await run_in_threadpool(_make_file_response, await run_cancellable(request, cypher_request), file_format)

    return router


def _make_file_response(rows: Rows, file_format: str) -> Response:
    if file_format == "json":
        return Response(to_json(rows, inf_nan_mode="strings", bytes_mode="base64"), media_type="application/json")
    write_csv(rows, list(rows[0]) if rows else [], buffer := io.StringIO())
    return Response(buffer.getvalue(), media_type="text/csv")


def _format_result(store: Store, scene: str, cypher_request: CypherRequest, rows: Rows) -> dict[str, Any]:
    """Return the table and map markers for `rows`.

    Cells are strings, because JSON has no NaN and JavaScript rounds large integers.
    """
    columns = list(rows[0]) if rows else []
    null_columns = [name for name in columns if all(row[name] is None for row in rows)]
    query_scene = _infer_query_scene(cypher_request, store.list_scenes())
    return {
        "columns": columns,
        "numeric": [any(type(row[name]) in (int, float) for row in rows[:MAX_TABLE_ROWS]) for name in columns],
        "cells": [list(map(_format_cell, row.values())) for row in rows[:MAX_TABLE_ROWS]],
        "spots": [
            _extract_locations(row) if (_infer_row_scene(row) or query_scene) == scene else None
            for row in rows[:MAX_MAP_ROWS]
        ],
        "total": len(rows),
        "hints": _get_hints(store, cypher_request, null_columns) if null_columns or not rows else [],
    }


def _get_hints(store: Store, cypher_request: CypherRequest, null_columns: list[str]) -> list[str]:
    """Explain an empty result or null columns by the labels, types and properties that the graph lacks."""
    warnings = store.graph.get_connection().find_unknown_names(
        screen_query(cypher_request.query).text, cypher_request.parameters
    )
    messages = [warning.partition(". ")[2] or warning for warning in warnings]  # drops the "warn: title." prefix
    return list(dict.fromkeys(messages)) or [f"No row has a value for {name}." for name in null_columns]


def _infer_query_scene(cypher_request: CypherRequest, scenes: list[str]) -> str | None:
    """Return the only scene that the query names in a literal or a parameter, or None.

    Ids and positions are not unique across scenes, so they cannot identify one.
    """
    string_literals = [text for _, text in re.findall(r"""(['"])(.*?)\1""", cypher_request.query)]
    parameter_values = [cypher_request.parameters.get(name) for name in re.findall(r"\$(\w+)", cypher_request.query)]
    candidates = [scene for scene in scenes if scene in string_literals or scene in parameter_values] or scenes
    return candidates[0] if len(candidates) == 1 else None


def _infer_row_scene(row: dict[str, Any]) -> Any:
    """Return the value of the first `scene` column or property in `row`, or None."""
    mappings = (item for item in _walk_values(row) if isinstance(item, dict))
    return next(
        (value for mapping in mappings for key, value in mapping.items() if key.rpartition(".")[2] == "scene"), None
    )


def _extract_locations(row: dict[str, Any]) -> dict[str, Any]:
    """Return the points, node ids and caption of `row`. In JSON, a point is indistinguishable from a size."""
    values = list(_walk_values(row, locations_only=True))
    return {
        "points": [value for value in values if isinstance(value, tuple) and len(value) == 3],
        "ids": [value for value in values if isinstance(value, str) and is_entity_id(value)],
        "text": next((cell[:MAX_CELL_LENGTH] for cell in row.values() if isinstance(cell, str)), None),
    }


def _walk_values(value: Any, *, locations_only: bool = False) -> Iterator[Any]:
    """Yield `value` and its nested values. With `locations_only`, a node contributes only its id and position."""
    yield value
    if isinstance(value, dict):
        value = (
            [value.get("id"), value.get("position")] if locations_only and "_labels" in value else list(value.values())
        )
    for item in value if isinstance(value, list) else ():
        yield from _walk_values(item, locations_only=locations_only)


def _format_cell(value: Any) -> str:
    rounded = _round_floats(value)
    text = (
        "" if value is None else to_json(rounded).decode() if isinstance(value, bool | float) else format_value(rounded)
    )
    return text if len(text) <= MAX_CELL_LENGTH else f"{text[:MAX_CELL_LENGTH]}…"


def _round_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _round_floats(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_round_floats, value))
    return round(value, 3) if isinstance(value, float) and abs(value) >= 0.001 else value
