"""Automation, abstention, changes of practice and a useless view, on public sets."""

import random
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
from common import answers, classifier, data_option, labelled, print_header, print_row, score

from protocall import View
from protocall.domain.precedents import LabelledOrder, Shown
from protocall.evaluation import trial
from protocall.evaluation.metrics import Scores

TARGET, BATCH, SETTLED = 0.97, 50, 5000


def options(parser: ArgumentParser) -> None:
    data_option(parser)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--runs", type=int, default=20, help="shuffled runs for automation")


def online(rows: list[LabelledOrder]) -> Scores:
    taught = classifier(auto_precision=TARGET)
    return Scores(
        trial.run(trial.InProcess(taught), trial.in_time_order(rows), taught.catalogue, BATCH)
    )


def shuffled(data: Path, seed: int) -> list[LabelledOrder]:
    rows = labelled(data / "banking77/train.csv")
    return random.Random(seed).sample(rows, len(rows))


def automation(arguments: Namespace) -> None:
    print_header("Seed", "Realised precision", f"Auto after {SETTLED} labels", "Calibration error")
    for seed in range(arguments.runs):
        scores = online(shuffled(arguments.data, seed))
        auto = scores.status == "auto"
        print_row(
            seed,
            f"{scores.right[auto].mean():.2%}",
            f"{auto[SETTLED:].mean():.1%}",
            f"{scores.calibration_error():.3f}",
        )


def shift(arguments: Namespace) -> None:
    """From order 4,000 on, a quarter of the labels are random. Only audits reveal it."""
    rows, dice = trial.in_time_order(shuffled(arguments.data, 0)[:6000]), random.Random(0)
    taught = trial.teach(classifier(auto_precision=TARGET), rows[:3000])
    print_header("Orders", "Auto", "Wrong and auto")
    for start in range(3000, len(rows), 250):
        found = []
        for first in range(start, start + 250, BATCH):
            batch = [
                row.model_copy(update={"protocol": dice.choice(rows).protocol})
                if first >= 4000 and dice.random() < 0.25
                else row
                for row in rows[first : first + BATCH]
            ]
            found += (answered := answers(taught, batch))
            taught.learn(
                each.row.model_copy(update={"shown": Shown.of(each.suggestion)})
                for each in answered
                if each.suggestion.status != "auto"
            )
        scores = Scores(found)
        auto = scores.status == "auto"
        print_row(f"{start}-{start + 250}", f"{auto.mean():.0%}", (auto & ~scores.right).sum())


def abstention(arguments: Namespace) -> None:
    folder = arguments.data / "clinc150"
    taught = trial.teach(classifier(), labelled(folder / "train.csv"))
    inside, outside = (
        score(taught, labelled(folder / name)) for name in ("test.csv", "oos_test.csv")
    )
    print_header("Out of scope caught", "In scope lost", "Accuracy", "Calibration error")
    caught, lost = ((each.status == "abstain").mean() for each in (outside, inside))
    print_row(
        f"{caught:.1%}",
        f"{lost:.1%}",
        f"{inside.right.mean():.1%}",
        f"{inside.calibration_error():.3f}",
    )


def practice(arguments: Namespace) -> None:
    """One intent at a time gets a new label, amid other traffic. Only its rows should follow."""
    rows = trial.in_time_order(labelled(arguments.data / "banking77/train.csv"))
    history, later = rows[:6000], rows[6000:]
    taught = trial.teach(classifier(), history)
    followed: dict[int, list[bool]] = {1: [], 5: []}
    disturbed: list[bool] = []
    for protocol in sorted({row.protocol for row in rows})[::4]:
        kind = [row for row in history if row.protocol == protocol]
        asked = [row for row in later if row.protocol == protocol]
        others = [row for row in later if row.protocol != protocol][:300]
        for count, results in followed.items():
            taught.learn(row.model_copy(update={"protocol": "changed"}) for row in kind[-count:])
            results += [each.first.protocol == "changed" for each in answers(taught, asked)]
        disturbed += [each.first.protocol == "changed" for each in answers(taught, others)]
        taught.learn(kind[-5:])
    print_header("Follow after one label", "Follow after five", "Other kinds disturbed")
    print_row(*(f"{np.mean(each):.1%}" for each in (*followed.values(), disturbed)))


def useless_view(arguments: Namespace) -> None:
    """The added view reads a procedure of random words."""
    dice = random.Random(0)

    def noisy(path: str) -> list[LabelledOrder]:
        words = (" ".join(map(str, dice.choices(range(50), k=6))) for _ in iter(int, 1))
        return [
            row.model_copy(update={"procedure": next(words)})
            for row in labelled(arguments.data / path)
        ]

    useful = [View(name=name, encoder=name) for name in ("word", "char", "minilm")]
    useless = View(name="random", prompt="{procedure}", encoder="word")
    print_header("Set", "Default views", "With a random view")
    for folder, train in (("banking77", "train-1000"), ("sst2", "train")):
        history, test = noisy(f"{folder}/{train}.csv"), noisy(f"{folder}/test.csv")
        both = (
            score(trial.teach(classifier(views=v), history), test)
            for v in (useful, [*useful, useless])
        )
        print_row(f"{folder}/{train}", *(f"{each.right.mean():.2%}" for each in both))


PARTS = {each.__name__: each for each in (abstention, practice, useless_view, shift, automation)}


def run(arguments: Namespace) -> None:
    for name in arguments.parts:
        print(f"\n{name}\n")
        PARTS[name](arguments)
