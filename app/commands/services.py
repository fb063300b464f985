"""The commands that run until they are interrupted."""

import asyncio
import gc
import json
import logging
import secrets
import signal
import time
from argparse import Namespace
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import uvloop

from protocall.commands.inputs import Inputs, note
from protocall.deploy.stack import Stack, local_stack
from protocall.domain.errors import UnreachableError
from protocall.domain.files import replacing
from protocall.domain.settings import Settings
from protocall.gateway.server import running_gateway
from protocall.models.extras import needing_llm
from protocall.streams.chain_agent import running_chain
from protocall.streams.monitor import monitoring
from protocall.streams.service import Parts
from protocall.streams.worker import Worker, running

log = logging.getLogger(__name__)
Feed = Callable[[Worker], Coroutine[Any, Any, None]]


def worker(arguments: Namespace) -> None:
    settings = Inputs(arguments).settings
    _until_interrupted(_run(settings, running))


def chain(arguments: Namespace) -> None:
    with needing_llm("The chain agent"):
        import_module("protocall.models.chain")
    settings = Inputs(arguments).settings
    _until_interrupted(_run(settings, running_chain))


def gateway(arguments: Namespace) -> None:
    settings = Inputs(arguments).settings
    _until_interrupted(_run(settings, partial(running_gateway, token=_token(settings))))


async def _run(
    settings: Settings, start: Callable[[Settings], AbstractAsyncContextManager[Parts]]
) -> None:
    """Once started, a service waits out any outage. Before that, the address may just be wrong."""
    deadline = 0.0
    async with monitoring(settings) as monitor:
        while True:
            try:
                async with start(settings) as service:
                    monitor.service = service
                    await service.watch(asyncio.Event().wait())
            except UnreachableError as error:
                deadline = deadline or time.monotonic() + settings.start_wait_seconds
                if time.monotonic() >= deadline:
                    raise
                monitor.service = None
                log.warning("%s Trying again.", error)
                await asyncio.sleep(2)


def up(arguments: Namespace) -> None:
    settings = Inputs(arguments).settings
    with suppress(KeyboardInterrupt), local_stack(settings.data) as stack:
        serve(stack, settings, arguments.services_only)


def serve(
    stack: Stack, settings: Settings, services_only: bool = False, feed: Feed | None = None
) -> None:
    addresses = stack.data / "stack.json"
    addresses.unlink(missing_ok=True)
    try:
        _until_interrupted(
            _serve(stack, stack.applied_to(settings), addresses, services_only, feed)
        )
    finally:
        addresses.unlink(missing_ok=True)


async def _serve(
    stack: Stack, settings: Settings, addresses: Path, services_only: bool, feed: Feed | None
) -> None:
    async def guard() -> None:
        while True:
            stack.check()
            await asyncio.sleep(0.5)

    async with AsyncExitStack() as exits:
        found, watched = {"kafka": stack.kafka, "redis": stack.redis}, Parts(exits)
        if not services_only:
            ports = {"http_port": 0, "mllp_port": 0} | settings.gateway.model_dump(
                exclude_unset=True
            )
            token = _token(settings)
            monitor = await exits.enter_async_context(monitoring(settings))
            monitor.service = started = await exits.enter_async_context(running(settings))
            doors = await exits.enter_async_context(
                running_gateway(settings.changed(gateway=ports), token)
            )
            found |= {"http": doors.http, "mllp": doors.mllp, "token": token}
            for service in (started, doors):
                watched.keep(service.watch(asyncio.Future()))
            if feed:
                watched.keep(feed(started))
            # A token that the user chose may be a secret elsewhere too, so it is not printed.
            link = (
                doors.http
                if settings.token or settings.oidc
                else f"{doors.http}/login?token={token}"
            )
            print(f"The worklist is at {link}", flush=True)
        with replacing(addresses) as file:
            file.write(json.dumps(found).encode())
        note(f"The stack is up, and its addresses are in {addresses}. Ctrl-C stops it all.")
        await watched.watch(guard())


def _token(settings: Settings) -> str:
    """The one that is set, or else one that is made once and kept in a private file."""
    if settings.token:
        return settings.token.get_secret_value()
    path = settings.data / "token"
    if not path.exists():
        settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(secrets.token_urlsafe(32).encode())
    log.info("The API's token is in %s", path)
    return path.read_text().strip()


def _until_interrupted(service: Coroutine[Any, Any, None]) -> None:
    async def run() -> None:
        task = asyncio.create_task(service)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    # A batch makes many objects and few cycles. By default, collecting took a third of the time.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
    try:
        uvloop.run(run())
    finally:
        gc.unfreeze()  # Or native libraries report its objects as leaks at the exit.
