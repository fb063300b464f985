"""`protocall promote` and `protocall rollback`."""

import asyncio
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from protocall.commands.examples import history, with_retrieval
from protocall.commands.inputs import Inputs
from protocall.domain.chain import Escalation, Promoted, Promotions
from protocall.domain.errors import InputError
from protocall.domain.records import fold
from protocall.domain.settings import Settings
from protocall.models.chain_format import read_manifest
from protocall.models.loading import load_chain
from protocall.streams.cluster import connect
from protocall.streams.published import Published, publish
from protocall.training.examples import Example, is_held_out

FEWEST_ROWS = 10


def promote(arguments: Namespace) -> None:
    inputs, folder = Inputs(arguments), arguments.folder.resolve()
    settings, manifest = inputs.settings, read_manifest(folder)
    live = _change(settings, lambda standing: standing).live
    rivals = [manifest, *([read_manifest(Path(live.folder))] if live else [])]
    share = min(each.settings.held_out_share for each in rivals)
    precedents = history(arguments, inputs)
    examples = with_retrieval(precedents, inputs.classifier())
    rows = [row for row in examples.rows if is_held_out(row.case, share) and row.retrieval]
    if len(rows) < FEWEST_ROWS:
        raise InputError(
            f"Only {len(rows)} precedents are held out, and judging takes {FEWEST_ROWS}."
        )
    new, old = (
        _right(folder, rows, settings),
        _right(Path(live.folder) if live else None, rows, settings),
    )
    rival = f"chain {live.offer.version}" if live else "retrieval alone"
    figures = f"{new} of {len(rows)} held-out orders right, against {old} for {rival}"
    if new <= old:
        raise InputError(f"Not promoted: it gets {figures}.")
    promoted = Promoted(folder=str(folder), offer=manifest.offer)
    _change(
        settings,
        lambda standing: standing.model_copy(update={"chains": [*standing.chains, promoted]}),
    )
    print(f"Promoted chain {manifest.offer.version}: it gets {figures}.")


def rollback(arguments: Namespace) -> None:
    def drop(standing: Promotions) -> Promotions:
        if not standing.live:
            raise InputError("No chain is live, so there is nothing to roll back.")
        return Promotions(
            chains=standing.chains[:-1], rolled_back=[*standing.rolled_back, standing.live]
        )

    live = _change(Inputs(arguments).settings, drop).live
    print(f"Chain {live.offer.version} is live again." if live else "No chain is live now.")


def _right(folder: Path | None, rows: Sequence[Example], settings: Settings) -> int:
    """As it would serve them: retrieval's answer stands where the chain is not asked."""
    answers = [row.retrieval[0].protocol for row in rows]
    if folder:
        chain = load_chain(folder, settings.device)
        asked = {
            place: Escalation(order_id="held-out", case=row.case, candidates=row.retrieval)
            for place, row in enumerate(rows)
            if chain.offer.takes(row.retrieval, settings.escalate)
        }
        for place, verdict in zip(asked, chain.verdicts(list(asked.values())), strict=True):
            answers[place] = verdict.candidates[0].protocol
    return sum(fold(answer) == fold(row.label) for answer, row in zip(answers, rows, strict=True))


def _change(settings: Settings, change: Callable[[Promotions], Promotions]) -> Promotions:
    async def run() -> Promotions:
        async with connect(settings) as cluster:
            standing = (await Published.read(cluster)).promotions
            if (changed := change(standing)) != standing:
                await publish(cluster, changed)
            return changed

    return asyncio.run(run())
