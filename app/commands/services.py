"""`protocall worker`, `chain` and `protocall up`, which run until they are interrupted."""

import asyncio
import json
import logging
import signal
import traceback
from argparse import Namespace
from collections.abc import Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from protocall.commands.inputs import Inputs, note
from protocall.deploy.stack import Stack, local_stack
from protocall.domain.errors import ProtocallError, ServiceError
from protocall.domain.files import replacing
from protocall.domain.settings import Settings
from protocall.models.extras import needing_llm
from protocall.streams.chain_agent import running_chain
from protocall.streams.service import Service
from protocall.streams.worker import running


def worker(arguments: Namespace) -> None:
    _until_interrupted(_run(running(Inputs(arguments).settings)))


def chain(arguments: Namespace) -> None:
    with needing_llm("The chain agent"):
        import_module("protocall.models.chain")
    _until_interrupted(_run(running_chain(Inputs(arguments).settings)))


async def _run(starting: AbstractAsyncContextManager[Service]) -> None:
    async with starting as service:
        await service.watch(asyncio.Event().wait())


def up(arguments: Namespace) -> None:
    settings, addresses = Inputs(arguments).settings, arguments.data / "stack.json"
    with suppress(KeyboardInterrupt), local_stack(arguments.data) as stack:
        addresses.unlink(missing_ok=True)
        try:
            _until_interrupted(
                _serve(stack, stack.applied_to(settings), addresses, arguments.services_only)
            )
        finally:
            addresses.unlink(missing_ok=True)


async def _serve(stack: Stack, settings: Settings, addresses: Path, services_only: bool) -> None:
    async def guard() -> None:
        with replacing(addresses) as file:
            file.write(json.dumps({"kafka": stack.kafka, "redis": stack.redis}).encode())
        note(f"Kafka is at {stack.kafka}. The addresses are in {addresses}. Ctrl-C stops it all.")
        while True:
            stack.check()
            await asyncio.sleep(0.5)

    if services_only:
        await guard()
    else:
        async with running(settings) as started:
            await started.watch(guard())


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
