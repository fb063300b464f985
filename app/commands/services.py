"""The commands that run until they are interrupted."""

import asyncio
import json
import logging
import secrets
import signal
import traceback
from argparse import Namespace
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from protocall.commands.inputs import Inputs, note
from protocall.deploy.stack import Stack, local_stack
from protocall.domain.errors import ProtocallError, ServiceError
from protocall.domain.files import replacing
from protocall.domain.settings import Settings
from protocall.gateway.server import running_gateway
from protocall.models.extras import needing_llm
from protocall.streams.chain_agent import running_chain
from protocall.streams.service import Parts
from protocall.streams.worker import Worker, running

Feed = Callable[[Worker], Coroutine[Any, Any, None]]


def worker(arguments: Namespace) -> None:
    _until_interrupted(_run(running(Inputs(arguments).settings)))


def chain(arguments: Namespace) -> None:
    with needing_llm("The chain agent"):
        import_module("protocall.models.chain")
    _until_interrupted(_run(running_chain(Inputs(arguments).settings)))


def gateway(arguments: Namespace) -> None:
    settings = Inputs(arguments).settings
    _until_interrupted(_run(running_gateway(settings, _token(settings, Path(".protocall")))))


async def _run(starting: AbstractAsyncContextManager[Parts]) -> None:
    async with starting as service:
        await service.watch(asyncio.Event().wait())


def up(arguments: Namespace) -> None:
    settings = Inputs(arguments).settings
    with suppress(KeyboardInterrupt), local_stack(arguments.data) as stack:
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
            token = _token(settings, addresses.parent)
            started = await exits.enter_async_context(running(settings))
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


def _token(settings: Settings, folder: Path) -> str:
    """The one that is set, or else one that is made once and kept in a private file."""
    if settings.token:
        return settings.token.get_secret_value()
    path = folder / "token"
    if not path.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(secrets.token_urlsafe(32).encode())
    note(f"The API's token is in {path}.")
    return path.read_text().strip()


def _until_interrupted(service: Coroutine[Any, Any, None]) -> None:
    async def run() -> None:
        task = asyncio.create_task(service)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    logging.getLogger("protocall").setLevel(logging.INFO)
    try:
        asyncio.run(run())
    except ProtocallError:
        raise
    except Exception as error:
        # A library's message may quote the text that it failed on. Its frames cannot.
        frames = "".join(traceback.format_tb(error.__traceback__))
        raise ServiceError(f"stopped by {type(error).__name__}:\n{frames}") from None
