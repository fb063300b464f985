"""All that a department has taught, as one file: a header line, then a line for each precedent."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO

from protocall.domain.catalogue import Catalogue
from protocall.domain.edits import Edit
from protocall.domain.errors import FormatError
from protocall.domain.files import replacing
from protocall.domain.precedents import Precedent
from protocall.domain.records import Stored
from protocall.streams.cluster import Cluster
from protocall.streams.published import Published, publish, publish_catalogue
from protocall.streams.publishing import publish_precedents, published_precedents


class Header(Stored):
    precedents: int
    catalogue: Catalogue
    edits: list[Edit]


async def export(cluster: Cluster, path: Path) -> int:
    published, standing = await Published.read(cluster), await published_precedents(cluster)
    header = Header(precedents=len(standing), catalogue=published.listed, edits=published.edits)
    with replacing(path) as file:
        file.write(header.json_bytes() + b"\n")
        file.writelines(standing[order_id].json_bytes() + b"\n" for order_id in sorted(standing))
    return len(standing)


async def restore(cluster: Cluster, path: Path) -> int:
    """What is later on the topics stands: a precedent, a retraction, a catalogue or an edit."""
    with path.open("rb") as file:
        header = Header.read(file.readline())
        count = await publish_precedents(cluster, _whole(file, header))
    published = await Published.read(cluster)
    if not published.listed:
        await publish_catalogue(cluster, header.catalogue)
    if published.edits == header.edits[: len(published.edits)]:
        for edit in header.edits[len(published.edits) :]:
            await publish(cluster, edit)
    return count


def _whole(file: IO[bytes], header: Header) -> Iterator[Precedent]:
    """Raises before its end, and so before anything is published, if lines are missing."""
    count = 0
    for line in filter(bytes.strip, file):
        count += 1
        yield Precedent.read(line)
    if count != header.precedents:
        raise FormatError(
            f"The export has {count} precedents, and should have {header.precedents}."
        )
