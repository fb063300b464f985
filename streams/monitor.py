"""Serves /metrics, /live and /ready, on a port of their own."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from protocall.domain.errors import ServiceError
from protocall.domain.settings import Settings
from protocall.streams import metrics
from protocall.streams.service import Parts


class Monitor:
    def __init__(self) -> None:
        self.service: Parts | None = None
        """None while it is starting, which with a long history can take minutes."""

    def unreadiness(self) -> str:
        return self.service.unreadiness() if self.service else "starting"

    async def live(self, _: web.Request) -> web.Response:
        return _verdict(self.service.stall() if self.service else "")

    async def ready(self, _: web.Request) -> web.Response:
        return _verdict(self.unreadiness())


@asynccontextmanager
async def monitoring(settings: Settings) -> AsyncIterator[Monitor]:
    monitor, app = Monitor(), web.Application()
    metrics.READY.set_function(lambda: not monitor.unreadiness())
    app.router.add_get("/metrics", make_aiohttp_handler())
    app.router.add_get("/live", monitor.live)
    app.router.add_get("/ready", monitor.ready)
    await (runner := web.AppRunner(app, access_log=None)).setup()
    try:
        if port := settings.monitor_port:
            try:
                await web.TCPSite(runner, settings.monitor_host, port).start()
            except OSError as error:
                raise ServiceError(
                    f"monitor_port {port} cannot be used: {error.strerror}"
                ) from None
        yield monitor
    finally:
        await runner.cleanup()


def _verdict(problem: str) -> web.Response:
    return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)
