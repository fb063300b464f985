"""Runs the gateway's listeners, and its sender to a RIS."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager

import uvicorn

from protocall.domain.errors import ServiceError
from protocall.domain.gateway import GatewaySettings
from protocall.domain.settings import Settings
from protocall.gateway.door import Door
from protocall.gateway.hl7_listener import Hl7Listener
from protocall.gateway.review.ledger import Ledger
from protocall.gateway.ris import RisSender
from protocall.gateway.web import HEADERS, application
from protocall.streams.cluster import connect
from protocall.streams.redis_clients import async_redis
from protocall.streams.service import Parts
from protocall.streams.state_store import StateStore
from protocall.streams.topics import Topic

log = logging.getLogger(__name__)


class Gateway(Parts):
    http = mllp = ""

    def __init__(self, ledger: Ledger, exits: AsyncExitStack) -> None:
        super().__init__(exits)
        self._state = ledger.followers[Topic.STATE]
        for follower in ledger.followers.values():
            self.keep(follower.follow())

    def unreadiness(self) -> str:
        return "still reading the orders" if self._state.is_starting else ""


class _WebServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The command handles them, for every service in the process."""
        yield


@asynccontextmanager
async def running_gateway(settings: Settings, token: str) -> AsyncIterator[Gateway]:
    own = settings.gateway
    async with AsyncExitStack() as exits:
        web_socket, mllp_socket = (
            exits.enter_context(_listen(own, port)) for port in (own.http_port, own.mllp_port)
        )
        cluster = await exits.enter_async_context(connect(settings))
        store = StateStore(cluster, await exits.enter_async_context(async_redis(settings)))
        door = Door(cluster, store)
        ledger = exits.enter_context(closing(Ledger(cluster)))
        gateway = Gateway(ledger, exits)
        if own.ris:
            sender = RisSender(cluster, store, exits)
            await sender.start()
            gateway.keep(sender.watch(asyncio.Future()))
        # No access log: a path holds an order's id. No proxy headers: anyone can write those.
        config = uvicorn.Config(
            application(door, ledger, settings, token),
            headers=HEADERS,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            lifespan="off",
            timeout_graceful_shutdown=5,
        )
        config.load()
        config.ssl = tls = _tls(own)
        web = _WebServer(config)
        serving = asyncio.create_task(web.serve([web_socket]))

        async def stop_web() -> None:
            web.should_exit = True
            await serving

        exits.push_async_callback(stop_web)
        listener = await asyncio.start_server(
            Hl7Listener(door, settings).serve, sock=mllp_socket, ssl=tls
        )
        exits.callback(listener.close)
        host = f"[{own.host}]" if ":" in own.host else own.host
        gateway.http = f"{'https' if tls else 'http'}://{host}:{web_socket.getsockname()[1]}"
        gateway.mllp = f"{host}:{mllp_socket.getsockname()[1]}"
        log.info("Gateway ready: the worklist is at %s and MLLP at %s", gateway.http, gateway.mllp)
        yield gateway


def _listen(settings: GatewaySettings, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listening = socket.create_server((settings.host, port), family=family)
    except OSError as error:
        raise ServiceError(
            f"The gateway cannot listen on {settings.host}:{port}: {error.strerror}"
        ) from None
    # asyncio sets this only on sockets that name their protocol. Without it, replies wait 40 ms.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


def _tls(settings: GatewaySettings) -> ssl.SSLContext | None:
    if not settings.certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.certificate, settings.key)
    except OSError as error:
        raise ServiceError(f"gateway.certificate and gateway.key cannot be used: {error}") from None
    return context
