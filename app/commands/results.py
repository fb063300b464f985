"""A trial's inputs, and printing what came of it."""

import json
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from protocall.commands.inputs import Inputs, note
from protocall.domain.errors import InputError
from protocall.domain.files import replacing
from protocall.domain.precedents import LabelledOrder, Precedent
from protocall.evaluation.metrics import Scores
from protocall.evaluation.trial import Answer, in_time_order, teach


@dataclass(frozen=True)
class Plan:
    history: list[Precedent]
    rows: list[LabelledOrder]
    learn_every: int | None

    @classmethod
    def of(cls, arguments: Namespace, inputs: Inputs) -> Self:
        if arguments.test:
            return cls(
                list(inputs.precedents(arguments.history)), inputs.labelled(arguments.test), None
            )
        return cls([], in_time_order(inputs.labelled(arguments.history)), arguments.batch)


def check_outputs(arguments: Namespace) -> None:
    """Before the long work, not after it."""
    for path in filter(None, (arguments.report, arguments.answers)):
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"{path} cannot be written: name a file in a folder that exists.")


def show(
    arguments: Namespace, inputs: Inputs, history: Sequence[Precedent], answers: list[Answer]
) -> None:
    summary = Scores(answers).summary()
    if arguments.json:
        print(json.dumps(summary))
    else:
        print(f"{'orders':<18}{summary.pop('orders'):>7}")
        for name, share in summary.items():
            if share is not None:
                print(f"{name:<18}{share:>7.1%}")
    if arguments.answers:
        with replacing(arguments.answers) as file:
            file.writelines(each.suggestion.json_bytes() + b"\n" for each in answers)
    if arguments.report:
        from protocall.evaluation.report import write_report

        classifier = teach(inputs.classifier(), history)
        write_report(arguments.report, classifier, history, answers, online=not arguments.test)
        note(f"Wrote {arguments.report}")
