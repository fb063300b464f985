"""A chain's model card and training report. Neither quotes an order."""

from collections import Counter
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from protocall.evaluation.charts import BLUE, GREY, chart
from protocall.evaluation.pages import template
from protocall.models.chain_format import Manifest
from protocall.training.boosting import Boosting
from protocall.training.progress import Round


def render(name: str, boosting: Boosting, manifest: Manifest) -> bytes:
    rounds, truth, labels = boosting.rounds, boosting.held_out_truth, boosting.labels
    choices = [boosting.decided(depth + 1).argmax(1) for depth in range(len(rounds))]
    together = [(each == truth).mean() for each in choices]
    alone = [(each.held_out_logs.argmax(1) == truth).mean() for each in rounds]
    learners = [each for each in rounds if each.link.backbone]
    wrong = Counter(
        (labels[t], labels[c]) for t, c in zip(truth, choices[-1], strict=True) if t != c
    )
    page = template(Path(__file__).with_name(name)).render(
        manifest=manifest,
        training_rows=len(boosting.train),
        held_out_rows=len(truth),
        rounds=list(zip(rounds, alone, together, strict=True)),
        confusions=wrong.most_common(15),
        charts=lambda: {
            "Loss curves: training (dashed) and held out": _losses(learners),
            "Held-out accuracy against K": _accuracy(alone, together, len(rounds) - len(learners)),
            "Weight distribution: the share that the heaviest rows hold": _weights(learners),
        },
    )
    return page.encode()


@chart
def _losses(axes: Axes, learners: list[Round]) -> None:
    for each in learners:
        epochs, (training, held_out) = range(1, len(each.curve) + 1), np.array(each.curve).T
        [line] = axes.plot(epochs, held_out, "o-", label=each.link.name, markersize=4)
        axes.plot(epochs, training, "--", color=line.get_color())
    axes.yaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Epoch", ylabel="Loss")
    axes.legend(frameon=False)


@chart
def _accuracy(axes: Axes, alone: list[float], together: list[float], retrieval: int) -> None:
    counts = np.arange(len(alone)) + 1 - retrieval
    axes.plot(counts, alone, "o", color=GREY, label="That link alone")
    axes.plot(counts, together, "o-", color=BLUE, label="The chain so far")
    axes.set(xticks=counts, xlabel="Learners" + " (0 is retrieval)" * retrieval)
    axes.legend(frameon=False)


@chart
def _weights(axes: Axes, learners: list[Round]) -> None:
    for each in learners:
        shares = np.r_[0, np.cumsum(np.sort(each.weights)[::-1])]
        axes.plot(np.linspace(0, 100, len(shares)), shares, label=each.link.name)
    axes.set(xlabel="Heaviest rows, percent", ylabel="Share of all weight")
    axes.legend(frameon=False)
