"""The commands that need no services."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict
from itertools import islice

from tqdm import tqdm

from protocall.commands.inputs import Inputs
from protocall.commands.results import Plan, check_outputs, show
from protocall.domain.errors import InputError
from protocall.domain.orders import Order
from protocall.domain.precedents import Precedent
from protocall.domain.suggestions import Suggestion
from protocall.ehr import writing
from protocall.evaluation import trial
from protocall.evaluation.chained import Chained
from protocall.evaluation.worth import appraise
from protocall.models.loading import load_chain


def suggest(arguments: Namespace) -> None:
    if arguments.out and arguments.out.suffix.lower() not in writing.SUFFIXES:
        raise InputError(f"--out must end in one of {', '.join(writing.SUFFIXES)}.")
    inputs, table = Inputs(arguments), []
    history = list(inputs.precedents(arguments.history))
    orders = (each for each in inputs.orders(arguments.orders) if each.action != "status")
    pipeline, counted = (
        _pipeline(arguments, inputs, history),
        iter(tqdm(orders, "Suggesting", unit=" orders", leave=False, delay=1)),
    )
    while batch := list(islice(counted, trial.CHUNK)):
        suggestions = pipeline.suggest(batch)
        if arguments.out:
            table += list(map(_table_row, batch, suggestions))
        else:
            sys.stdout.buffer.writelines(each.json_bytes() + b"\n" for each in suggestions)
    if arguments.out:
        writing.write_table(arguments.out, table)


def _table_row(order: Order, suggestion: Suggestion) -> dict[str, object]:
    return {
        "order_id": order.order_id,
        "reason": order.reason or order.text,
        "procedure": order.procedure,
        "status": suggestion.status,
        "suggested": suggestion.protocol,
        "confidence": suggestion.confidence,
        "candidates": "; ".join(
            f"{c.protocol} {c.probability:.0%}" for c in suggestion.candidates[:3]
        ),
        "holds": "; ".join(hold.detail for hold in suggestion.holds),
        "precedents": "; ".join(each.order_id for each in suggestion.precedents),
    }


def evaluate(arguments: Namespace) -> None:
    check_outputs(arguments)
    inputs = Inputs(arguments)
    plan = Plan.of(arguments, inputs)
    pipeline = _pipeline(arguments, inputs, plan.history)
    answers = trial.run(pipeline, plan.rows, inputs.catalogue, plan.learn_every)
    del pipeline  # The report needs the memory.
    show(arguments, inputs, plan.history, answers)


def views(arguments: Namespace) -> None:
    inputs = Inputs(arguments)
    together, worths = appraise(inputs.classifier(), inputs.labelled(arguments.history))
    if arguments.json:
        print(json.dumps({"accuracy": together, "views": list(map(asdict, worths))}))
        return
    print(f"{'view':<24}{'weight':>8}{'alone':>8}{'lost without':>14}{'ms/order':>10}")
    for each in worths:
        weight = "-" if each.weight is None else f"{each.weight:.0%}"
        lost = "-" if each.lost_without is None else f"{100 * each.lost_without:+.1f}"
        print(f"{each.view:<24}{weight:>8}{each.alone:>8.1%}{lost:>14}{each.milliseconds:>10.2f}")
    print(f"Leave-one-out accuracy with all views: {together:.1%}")


def _pipeline(arguments: Namespace, inputs: Inputs, history: list[Precedent]) -> trial.InProcess:
    chain = load_chain(arguments.chain, inputs.settings.device) if arguments.chain else None
    classifier = trial.teach(inputs.classifier(), history)
    return Chained(classifier, chain.offer, chain.answer) if chain else trial.InProcess(classifier)
