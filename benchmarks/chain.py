"""The boosting ablation. Finished runs are kept in --work, so it can be resumed or shared out."""

import json
import time
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from common import answers, classifier, data_option, labelled, print_header, print_row

from protocall import Settings
from protocall.commands.examples import with_retrieval
from protocall.domain.chain import Escalation
from protocall.models.loading import load_chain
from protocall.training.examples import Example, Examples

TASKS = {"sst2": "SENTIMENT", "mr": "SENTIMENT", "ohsumed": "TOPIC", "ag_news": "TOPIC"}
UNBOOSTED = {"shrinkage": 0, "recurrent": False, "learners": 5, "learner_patience": 5}
ARMS: dict[str, dict[str, Any]] = {
    "default": {},
    "unboosted-with-retrieval": UNBOOSTED,
    "boosted-chain": {"retrieval": False},
    "boosted-vote": {"retrieval": False, "recurrent": False, "decision": "vote"},
    "literal-rule": {
        "retrieval": False,
        "rule": "paper",
        "weighting": "counts",
        "decision": "last",
    },
    "unboosted": UNBOOSTED | {"retrieval": False},
}


def options(parser: ArgumentParser) -> None:
    data_option(parser)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=TASKS, default=["sst2"])
    parser.add_argument("--arms", nargs="*", choices=ARMS, default=list(ARMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--split", default="test", help="dev, to choose settings")
    parser.add_argument("--training", type=json.loads, default={}, help="more settings, as JSON")


def prepared(arguments: Namespace, name: str) -> tuple[Examples, Examples]:
    """The training and test rows, each with retrieval's answers."""
    paths = [arguments.work / f"{name}-{part}.json" for part in ("train", arguments.split)]
    if not all(path.exists() for path in paths):
        taught, history = classifier(), labelled(arguments.data / name / "train.csv")
        train = with_retrieval([taught.holds.precedent(row) for row in history], taught)
        answered = answers(taught, labelled(arguments.data / name / f"{arguments.split}.csv"))
        test = [
            Example(case=a.row.case, label=a.truth, retrieval=a.suggestion.candidates)
            for a in answered
        ]
        arguments.work.mkdir(parents=True, exist_ok=True)
        for path, examples in zip(paths, (train, Examples(rows=test)), strict=True):
            path.write_bytes(examples.json_bytes())
    return Examples.read(paths[0].read_bytes()), Examples.read(paths[1].read_bytes())


def escalations(examples: Examples) -> list[Escalation]:
    return [
        Escalation(order_id="test", case=row.case, candidates=row.retrieval)
        for row in examples.rows
    ]


def measure(
    folder: Path, train: Examples, test: Examples, training: dict[str, Any]
) -> dict[str, float]:
    from protocall.training.job import train as boost

    start = time.monotonic()
    boost(folder, "benchmark", lambda: train, Settings(training=training))
    seconds, chain = time.monotonic() - start, load_chain(folder)
    truth = np.searchsorted(chain.manifest.labels, [row.label for row in test.rows])
    logs, _, _ = chain.run(escalations(test), stop_early=False)
    right = chain.run(escalations(test))[1].argmax(1) == truth
    retrieval = np.array([row.retrieval[0].protocol == row.label for row in test.rows])
    unsure = np.array([chain.offer.takes(row.retrieval, "unsure") for row in test.rows])
    learners = (logs.argmax(2) == truth[:, None]).mean(0)[chain.manifest.settings.retrieval :]
    return {
        "Retrieval": 100 * retrieval.mean(),
        "First learner": 100 * learners[0],
        "Best learner": 100 * learners.max(),
        "Chain": 100 * right.mean(),
        "Chain on the unsure": 100 * np.where(unsure, right, retrieval).mean(),
        "Unsure": 100 * unsure.mean(),
        "Seconds a learner": seconds / len(learners),
    }


def run(arguments: Namespace) -> None:
    rows = defaultdict(list)
    for name in arguments.sets:
        train, test = prepared(arguments, name)
        for arm in arguments.arms:
            for seed in arguments.seeds:
                folder = arguments.work / f"{name}-{arm}-{seed}"
                result = folder.with_name(f"{folder.name}-{arguments.split}.json")
                if not result.exists():
                    training = {"task": TASKS[name], "seed": seed} | ARMS[arm] | arguments.training
                    result.write_text(json.dumps(measure(folder, train, test, training)))
                rows[name, arm].append(json.loads(result.read_text()))
    for place, (key, runs) in enumerate(rows.items()):
        if not place:
            print_header("Set", "Arm", *runs[0], "Chain, by seed")
        means = (f"{np.mean([each[column] for each in runs]):.1f}" for column in runs[0])
        print_row(*key, *means, ", ".join(f"{each['Chain']:.1f}" for each in runs))
