"""`protocall status` and `protocall fetch`."""

import asyncio
import os
from argparse import Namespace
from collections.abc import AsyncIterator

from protocall.commands.inputs import Inputs
from protocall.domain.errors import ModelError, ServiceError
from protocall.domain.settings import Settings
from protocall.streams.checks import Finding, check_services


def status(arguments: Namespace) -> None:
    async def run() -> int:
        wrong = 0
        async for subject, detail, is_wrong in _findings(Inputs(arguments).settings):
            print(f"{'WRONG' if is_wrong else 'ok':<6}{subject}: {detail}", flush=True)
            wrong += is_wrong
        return wrong

    # Before the hub's client is imported: a check fetches nothing.
    os.environ["HF_HUB_OFFLINE"] = "1"
    if wrong := asyncio.run(run()):
        raise ServiceError(f"{wrong} of the checks failed.")


async def _findings(settings: Settings) -> AsyncIterator[Finding]:
    from protocall.models.loading import load_encoder

    automation = f"at {settings.auto_precision:g}" if settings.auto_precision else "off"
    yield Finding("Settings", f"method {settings.method}, automation {automation}")
    for view in {view.encoder: view for view in settings.chosen_views}.values():
        try:
            encoder = load_encoder(view, settings.device, settings.quantise)
            yield Finding(f"Encoder {view.encoder}", encoder.identity)
        except ModelError as error:
            cause = str(error).splitlines()[0]
            yield Finding(f"Encoder {view.encoder}", f"Run `protocall fetch`. {cause}", True)
    async for finding in check_services(settings):
        yield finding


def fetch(arguments: Namespace) -> None:
    from protocall.deploy import kafka, sample
    from protocall.indexing.classifier import Classifier

    settings = Inputs(arguments).settings
    # Using it once also compiles the loops, so that a worker's first start is as quick as any.
    classifier, rows = Classifier(settings, catalogue=sample.catalogue()), sample.orders(30)
    classifier.learn(rows)
    classifier.suggest(rows)
    for view, encoder in classifier.embeddings.encoders.items():
        print(f"{view.name}: {encoder.identity}")
    if arguments.backbones:
        from protocall.domain.views import View
        from protocall.models.loading import load_encoder

        training = settings.training
        writer = None if training.augment_url else training.augment_model
        for name in filter(None, [*training.backbones, writer]):
            encoder = load_encoder(View(name=name, encoder=name), settings.device)
            print(f"{name}: {encoder.identity}")
    if arguments.stack:
        print(f"Kafka: {len(kafka.jars())} jars")
