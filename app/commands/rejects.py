"""`protocall rejects` and `protocall resend`."""

import asyncio
import base64
import sys
from argparse import Namespace
from contextlib import suppress

import orjson

from protocall.commands.inputs import Inputs
from protocall.domain.errors import InputError
from protocall.domain.suggestions import Reject
from protocall.streams.cluster import Cluster, Outgoing, connect
from protocall.streams.topics import Topic


def rejects(arguments: Namespace) -> None:
    async def run() -> None:
        async with connect(Inputs(arguments).settings, create=False) as cluster:
            async for record in cluster.everything(Topic.REJECTS):
                fields = {"number": record.offset, **orjson.loads(record.value)}
                value = base64.b64decode(fields.pop("value_base64")).decode(errors="replace")
                shown = fields | ({"value": value} if arguments.values else {})
                sys.stdout.buffer.write(orjson.dumps(shown) + b"\n")

    asyncio.run(run())


def resend(arguments: Namespace) -> None:
    async def run() -> None:
        async with connect(Inputs(arguments).settings, create=False) as cluster:
            wanted = set(arguments.numbers)
            found = {
                record.offset: _again(
                    cluster, record.offset, Reject.model_validate_json(record.value)
                )
                async for record in cluster.everything(Topic.REJECTS)
                if record.offset in wanted
            }
            if missing := wanted - found.keys():
                raise InputError(f"There is no reject {min(missing)}. Nothing was sent.")
            await cluster.publish(found.values())
        print(f"Sent {len(found)} again. Any that is still at fault comes back as a new reject.")

    asyncio.run(run())


def _again(cluster: Cluster, number: int, reject: Reject) -> Outgoing:
    if reject.truncated:
        raise InputError(f"Reject {number} was too large to keep whole. Nothing was sent.")
    [topic] = [each for each in Topic if cluster.name(each) == reject.topic]
    value, key = base64.b64decode(reject.value_base64), None
    with suppress(ValueError, LookupError, TypeError):
        key = str(orjson.loads(value)["order_id"])
    return Outgoing(topic, key, value)
