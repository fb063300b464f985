"""`protocall import` and `protocall catalogue`."""

import asyncio
from argparse import Namespace

from protocall.commands.inputs import Inputs
from protocall.streams.cluster import connect
from protocall.streams.publishing import publish_catalogue, publish_history, published_catalogue


def history(arguments: Namespace) -> None:
    async def run(inputs: Inputs) -> None:
        async with connect(inputs.settings) as cluster:
            inputs.catalogue = inputs.catalogue or await published_catalogue(cluster)
            count = await publish_history(cluster, inputs.precedents(arguments.history))
            await publish_catalogue(cluster, inputs.catalogue)
        print(f"Published {count} precedents. Any others were known already, or superseded.")

    asyncio.run(run(Inputs(arguments)))


def catalogue(arguments: Namespace) -> None:
    async def run(inputs: Inputs) -> None:
        async with connect(inputs.settings) as cluster:
            await publish_catalogue(cluster, inputs.catalogue)
        print(f"Published a catalogue of {len(inputs.catalogue.entries)} protocols.")

    asyncio.run(run(Inputs(arguments)))
