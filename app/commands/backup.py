"""`protocall export` and `protocall restore`."""

import asyncio
from argparse import Namespace

from protocall.commands.inputs import Inputs
from protocall.streams import backup
from protocall.streams.cluster import connect


def export(arguments: Namespace) -> None:
    async def run() -> None:
        async with connect(Inputs(arguments).settings, create=False) as cluster:
            count = await backup.export(cluster, arguments.file)
        print(f"Wrote {count} precedents and retractions to {arguments.file}. It holds order text.")

    asyncio.run(run())


def restore(arguments: Namespace) -> None:
    async def run() -> None:
        async with connect(Inputs(arguments).settings) as cluster:
            count = await backup.restore(cluster, arguments.file)
        print(f"Published {count} records. Any others were known already, or superseded.")

    asyncio.run(run())
