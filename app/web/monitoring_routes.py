"""The health check and the Prometheus metrics."""

import anyio
from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from scenemem.memory.store import Store
from scenemem.query.monitoring import StoreMonitor
from scenemem.web.dependencies import make_json_response

HEALTH_PATH = "/healthz"  # needs no token, so its response holds nothing but the status
MAX_HEALTH_THREADS = 4


def create_router(store: Store) -> APIRouter:
    router, monitor = APIRouter(), StoreMonitor(store)
    health_limiter = anyio.CapacityLimiter(MAX_HEALTH_THREADS)  # anonymous requests cannot exhaust the shared pool

    @router.get(HEALTH_PATH, name="healthz", responses={503: {"description": "The log or Neo4j does not answer"}})
    async def check_health() -> Response:
        """Return 200 if the store can serve reads and writes. Needs no token."""
        probe = await anyio.to_thread.run_sync(monitor.probe_store, limiter=health_limiter)
        return make_json_response(
            {"status": "ok" if probe.is_healthy else "unavailable"}, 200 if probe.is_healthy else 503
        )

    @router.get("/metrics", name="metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def get_metrics() -> Response:
        """Return the metrics in Prometheus's text format."""
        return Response(generate_latest(monitor), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
