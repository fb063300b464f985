"""`protocall import` and `protocall catalogue`."""

import asyncio
from argparse import Namespace

from protocall.commands.inputs import Inputs
from protocall.domain.edits import edited
from protocall.streams.cluster import connect
from protocall.streams.published import Published, publish_catalogue
from protocall.streams.publishing import publish_history


def history(arguments: Namespace) -> None:
    async def run(inputs: Inputs) -> None:
        async with connect(inputs.settings) as cluster:
            published = await Published.read(cluster)
            listed = inputs.catalogue or published.listed
            inputs.catalogue = edited(listed, published.edits)
            count = await publish_history(cluster, inputs.precedents(arguments.history))
            await publish_catalogue(cluster, listed)
        print(f"Published {count} precedents. Any others were known already, or superseded.")

    asyncio.run(run(Inputs(arguments)))


def catalogue(arguments: Namespace) -> None:
    async def run(inputs: Inputs) -> None:
        async with connect(inputs.settings) as cluster:
            await publish_catalogue(cluster, inputs.catalogue)
        print(f"Published a catalogue of {len(inputs.catalogue.entries)} protocols.")

    asyncio.run(run(Inputs(arguments)))
