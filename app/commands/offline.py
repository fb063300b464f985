"""The commands that need no services."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict

from tqdm import tqdm

from protocall.commands.inputs import Inputs
from protocall.commands.results import Plan, check_outputs, show
from protocall.domain.precedents import Precedent
from protocall.evaluation import trial
from protocall.evaluation.chained import Chained
from protocall.evaluation.worth import appraise
from protocall.indexing.classifier import Classifier
from protocall.models.loading import load_chain


def suggest(arguments: Namespace) -> None:
    inputs = Inputs(arguments)
    history, orders = inputs.precedents(arguments.history), inputs.orders(arguments.orders)
    pipeline = _pipeline(arguments, inputs, history)
    with tqdm(total=len(orders), desc="Suggesting", unit=" orders", leave=False, delay=1) as bar:
        for start in range(0, len(orders), trial.CHUNK):
            suggestions = pipeline.suggest(orders[start : start + trial.CHUNK])
            sys.stdout.buffer.writelines(each.json_bytes() + b"\n" for each in suggestions)
            bar.update(len(suggestions))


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
    together, worths = appraise(_classifier(inputs), inputs.labelled(arguments.history))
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
    classifier = trial.teach(_classifier(inputs), history)
    return Chained(classifier, chain.offer, chain.answer) if chain else trial.InProcess(classifier)


def _classifier(inputs: Inputs) -> Classifier:
    return Classifier(inputs.settings, catalogue=inputs.catalogue)
