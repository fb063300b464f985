"""From precedents to the examples that a chain is trained or judged on."""

import asyncio
from argparse import Namespace

from protocall.commands.inputs import Inputs, note
from protocall.domain.chain import mark
from protocall.domain.precedents import Precedent
from protocall.domain.records import fold
from protocall.evaluation.trial import teach
from protocall.indexing.classifier import Classifier
from protocall.training.examples import Example, Examples, refuse_too_little


def history(arguments: Namespace, inputs: Inputs) -> list[Precedent]:
    """From --history or, without it, the precedents topic."""
    if arguments.history:
        return list(inputs.precedents(arguments.history))
    from protocall.streams.cluster import connect
    from protocall.streams.published import Published
    from protocall.streams.publishing import published_precedents

    async def read() -> list[Precedent]:
        async with connect(inputs.settings) as cluster:
            inputs.catalogue = inputs.catalogue or (await Published.read(cluster)).catalogue
            return list((await published_precedents(cluster)).values())

    return asyncio.run(read())


def with_retrieval(precedents: list[Precedent], classifier: Classifier) -> Examples:
    """Exact repeats become one example per label, so that they cannot flatter the held-out rows."""
    lessons = [each for each in precedents if each.teaches]
    labels = [fold(each.protocol or "") for each in lessons]
    refuse_too_little(
        [each.case for each in lessons], labels, classifier.settings.training.held_out_share
    )
    note("Asking retrieval about each order, with that order left out.")
    answered = teach(classifier, precedents).held_out(len(precedents))
    distinct = {
        (each.case, classifier.spelling(each.protocol or "")): best for each, best in answered
    }
    return Examples(
        rows=[
            Example(case=case, label=label, retrieval=best)
            for (case, label), best in distinct.items()
        ],
        marks=sorted(map(mark, lessons)),
    )
