"""The demo: sample orders and their confirmations, through real Kafka, from an empty history."""

from itertools import pairwise

from protocall.deploy import sample
from protocall.deploy.stack import Stack
from protocall.domain.catalogue import Catalogue
from protocall.domain.orders import Order
from protocall.domain.precedents import LabelledOrder
from protocall.domain.settings import Settings
from protocall.domain.suggestions import Suggestion
from protocall.evaluation import trial
from protocall.streams.scratch import ScratchPipeline, scratch_pipeline

STRETCHES = [0, 40, 100, 200, 400, 700, 1000]
NEW_PROTOCOL = "CT colonography"
NEW_REASONS = [
    "incomplete colonoscopy, screening for colorectal polyps",
    "colonoscopy incomplete due to tortuous colon; polyp screening",
]


def run_demo(stack: Stack) -> None:
    with scratch_pipeline(stack.applied_to(Settings()), Catalogue(), []) as pipeline:
        print(f"Kafka is at {stack.kafka}. Orders are confirmed twenty at a time.\n")
        rows = sample.orders(STRETCHES[-1])
        for start, stop in pairwise(STRETCHES):
            answers = trial.run(pipeline, rows[start:stop], Catalogue(), learn_every=20)
            first, top3 = (sum(each.within(n) for each in answers) / len(answers) for n in (1, 3))
            bar = "#" * round(30 * first)
            figures = f"accuracy {first:.0%}, top three {top3:.0%}"
            print(f"Orders {start + 1:>4} to {stop:<4} {bar:<30} {figures}", flush=True)
            if stop == 400:
                _learn_a_new_protocol(pipeline, rows[stop - 1])
        print("\nThe last suggestions:")
        for answer in answers[-3:]:
            _show(answer.row.reason, answer.row.procedure, answer.suggestion)


def _learn_a_new_protocol(pipeline: ScratchPipeline, latest: LabelledOrder) -> None:
    print("\nAn order comes for a protocol that no one has used yet:")
    for number, reason in enumerate(NEW_REASONS):
        order = Order(
            order_id=f"NEW{number}", reason=reason, procedure="CT ABDOMEN PELVIS WO CONTRAST"
        )
        _show(order.reason, order.procedure, *pipeline.suggest([order]))
        if not number:
            chosen = {"protocol": NEW_PROTOCOL, "confirmed_at": latest.confirmed_at}
            pipeline.confirm([LabelledOrder.parse(order.model_dump() | chosen)])
            print(
                f"\nThe reviewer picks the new protocol {NEW_PROTOCOL!r}, once. The next like it:"
            )
    print()


def _show(reason: str, procedure: str, suggestion: Suggestion) -> None:
    print(f"\n  {suggestion.order_id}  {procedure}: {reason}")
    chosen = (
        f"{suggestion.protocol} ({suggestion.confidence:.0%})"
        if suggestion.protocol
        else "no suggestion"
    )
    print(f"    -> {chosen}, {suggestion.status}")
    for hold in suggestion.holds:
        print(f"       held: {hold.detail}")
    for each in suggestion.precedents[:3]:
        quoted = f"[{each.protocol}] {each.reason[:60]}"
        print(f"       precedent {each.order_id} {each.similarity:.2f} {quoted}")
