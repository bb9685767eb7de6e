"""The routes. An endpoint finds the service at `request.app.state.service`."""

from __future__ import annotations

import time

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from ..catalog import NotCatalogued
from ..errors import ProfwatchError, TimedOut, UsageError
from ..service.core import Service
from ..text import storable
from .access import Access, refusal
from .profiles import list_profiles

#: A writer whose loop has not turned for so many seconds is unhealthy.
_STALLED = 60.0
_STATUS = ((UsageError, 400), (NotCatalogued, 404), (TimedOut, 504), (ProfwatchError, 409))


# These two are coroutines, so that they never wait for a thread behind slow requests.
async def _metrics(request: Request) -> Response:
    registry = request.app.state.service.metrics.registry
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _health(request: Request) -> Response:
    """Names no path, since it needs no token."""
    service: Service = request.app.state.service
    if time.monotonic() - service.beat > _STALLED:
        return JSONResponse({"status": "stalled"}, 503)
    facts = {"paused": bool(service.paused), "roots_down": len(service.roots.down())}
    return JSONResponse({"status": "ok", **facts})


async def _home(request: Request) -> Response:
    return RedirectResponse("/api/profiles")


async def _expected_error(request: Request, error: Exception) -> Response:
    status = next(status for kind, status in _STATUS if isinstance(error, kind))
    return refusal(status, storable(str(error)))


_OPEN = [Route("/metrics", _metrics), Route("/healthz", _health)]


def metrics_app(service: Service) -> Starlette:
    app = Starlette(routes=_OPEN)
    app.state.service = service
    return app


def main_app(service: Service) -> Starlette:
    """An extension's routes come before ours, and so can take their place."""
    extra = [route for extension in service.extensions for route in extension.routes()]
    app = Starlette(
        routes=[*_OPEN, *extra, Route("/api/profiles", list_profiles), Route("/", _home)],
        middleware=[Middleware(Access, service)],
        exception_handlers={ProfwatchError: _expected_error},
    )
    app.state.service = service
    return app
