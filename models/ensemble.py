"""How a chain's links reach one answer. Arrays are orders by links by labels, as logs."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from protocall.domain.records import fold
from protocall.domain.suggestions import Candidate
from protocall.domain.training import Decision
from protocall.models.chain_format import Link
from protocall.models.encoder import Array
from protocall.models.prompts import Earlier

FLOOR = 1e-4
SURE = 0.9


def retrieval_logs(answers: Sequence[list[Candidate]], labels: list[str]) -> Array:
    """Retrieval lists only its best candidates. The other labels share what is left."""
    columns = {fold(label): column for column, label in enumerate(labels)}
    logs = np.zeros((len(answers), len(labels)))
    for row, candidates in zip(logs, answers, strict=True):
        left = max(0, 1 - sum(each.probability for each in candidates))
        row[:] = min([left / len(labels), *(each.probability / 2 for each in candidates)])
        for each in candidates:
            if (column := columns.get(fold(each.protocol))) is not None:
                row[column] = each.probability
    return np.log(logs + FLOOR)


def earlier_answers(logs: Array, links: Sequence[Link], labels: list[str]) -> list[Earlier]:
    return [
        tuple((labels[choice], link.error) for choice, link in zip(choices, links, strict=True))
        for choices in logs.argmax(2)
    ]


def features(logs: Array, alphas: Sequence[float], decision: Decision) -> Array:
    """Orders by labels by features. With one feature, a coefficient sets only the confidence."""
    logs = np.logaddexp(logs, np.log(FLOOR))
    if decision == "pool":
        return logs.transpose(0, 2, 1)
    if decision == "last":
        return logs[:, -1, :, None]
    votes = np.einsum("olc,l->oc", logs == logs.max(2, keepdims=True), alphas)
    return np.asarray(votes[:, :, None] / max(sum(map(abs, alphas)), 1e-9))


def decide(logs: Array, links: Sequence[Link], decision: Decision) -> Array:
    found = features(logs, [link.alpha for link in links], decision)
    return np.asarray(softmax(found @ links[-1].coefficients, axis=1))


def is_settled(logs: Array, probabilities: Array) -> Array:
    """The last two links agree with a sure decision, so later ones would hardly change it."""
    agree = (logs[:, -2:].argmax(2) == probabilities.argmax(1)[:, None]).all(1)
    return np.asarray(agree & (probabilities.max(1) >= SURE) & (logs.shape[1] > 1))
