"""`protocall forget`."""

import asyncio
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from protocall.commands.inputs import Inputs
from protocall.domain.chain import mark
from protocall.domain.errors import FormatError, InputError
from protocall.domain.precedents import Precedent
from protocall.models.chain_format import read_manifest
from protocall.streams import forgetting
from protocall.streams.cluster import Cluster, connect
from protocall.streams.published import Published


def forget(arguments: Namespace) -> None:
    async def run() -> None:
        async with connect(Inputs(arguments).settings, create=False) as cluster:
            await _forget(cluster, arguments.order_id.strip(), arguments.chains or [])

    asyncio.run(run())


async def _forget(cluster: Cluster, order_id: str, chains: list[Path]) -> None:
    if not await forgetting.is_known(cluster, order_id):
        raise InputError("No order or precedent has that id. Ids are case-sensitive.")
    done = await forgetting.forget(cluster, order_id)
    print(
        f"Removed the text of {order_id} from its precedent, its state, {done.audit_records} audit "
        f"records and the suggestions of {done.quotes} other orders."
    )
    if done.was_open:
        print("The order was still open, and is now withdrawn.")
    print(
        "Each running worker is rebuilding its indices and snapshot without it. A stopped one "
        "does so when it starts. Exports and saved classifiers are not changed."
    )
    dates = defaultdict(list)
    for topic, when in (await forgetting.last_copies(cluster)).items():
        dates[f"by {when:%Y-%m-%d}" if when else "never, as it is set now"].append(
            topic.value.suffix
        )
    print("Kafka drops its older copies, provided that each topic goes on being written to:")
    for date, names in sorted(dates.items()):
        print(f"  {date}: {', '.join(names)}")
    lines = list(_chains_that_saw(order_id, chains, await Published.read(cluster)))
    print("\n".join(lines) or "No chain that was promoted or named was trained on it.")


def _chains_that_saw(order_id: str, named: list[Path], published: Published) -> Iterator[str]:
    promotions = published.promotions
    promoted = [Path(each.folder) for each in (*promotions.chains, *promotions.rolled_back)]
    former_names = [entry.protocol for entry in published.catalogue.entries]
    for folder in dict.fromkeys([*promoted, *(each.resolve() for each in named)]):
        try:
            manifest = read_manifest(folder)
        except FormatError as error:
            yield f"A chain could not be checked. {error}"
            continue
        names = [*manifest.labels, *former_names]
        marks = {mark(Precedent(order_id=order_id, protocol=name)) for name in names}
        if not marks.isdisjoint(manifest.marks):
            version = manifest.offer.version
            yield f"Chain {version} in {folder} was trained on it. Train another, and delete that."
