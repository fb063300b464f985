"""The report's charts, as SVG."""

import base64
import io
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Concatenate, ParamSpec

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from protocall.evaluation.metrics import Scores, interval

BLUE, GREY = "#1f5fa8", "#8a94a0"
Arguments = ParamSpec("Arguments")


def chart(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, str]:
    """Turn a function that draws on axes into one that returns an image's data URL."""

    @wraps(draw)
    def image(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str:
        figure = Figure(figsize=(5.4, 3.5), layout="constrained")
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e3e7eb")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        draw(axes, *args, **kwargs)
        figure.savefig(
            buffer := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None}
        )
        return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"

    return image


@chart
def automation(axes: Axes, scores: Scores, target: float) -> None:
    # The first few orders say nothing about precision, and would set the scale.
    _, shares, precisions = scores.tradeoff[:, scores.tradeoff[1] >= 0.05]
    axes.plot(shares, precisions, color=BLUE, linewidth=2)
    axes.axhline(target, color=GREY, linestyle="--", label=f"{target:.0%} precision")
    lowest = min(float(precisions.min()), target) - 0.02
    axes.set(
        xlim=(0, 1),
        ylim=(lowest, 1.003),
        xlabel="Share of orders accepted, surest first",
        ylabel="Precision",
    )
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, loc="lower left")


@chart
def calibration(axes: Axes, scores: Scores) -> None:
    counts, confidence, accuracy = scores.reliability
    bounds = np.array([interval(round(a * n), n) for a, n in zip(accuracy, counts, strict=True)]).T
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--")
    axes.errorbar(confidence, accuracy, abs(bounds - accuracy), fmt="o", color=BLUE, elinewidth=1)
    axes.set(
        xlim=(0, 1.02), ylim=(0, 1.02), xlabel="Confidence shown", ylabel="Share that was right"
    )
    axes.xaxis.set_major_formatter(PercentFormatter(1))


@chart
def learning(axes: Axes, by_size: Mapping[int, tuple[float, float]]) -> None:
    first, top3 = zip(*by_size.values(), strict=True)
    axes.plot(list(by_size), top3, "o-", color=GREY, label="Top three", markersize=4)
    axes.plot(
        list(by_size), first, "o-", color=BLUE, label="First choice", markersize=4, linewidth=2
    )
    axes.set(xlabel="Past decisions learnt", ylabel="Matches the confirmed protocol")
    axes.set_xlim(left=0)
    axes.set_ylim(top=1.01)
    axes.legend(frameon=False, loc="lower right")
