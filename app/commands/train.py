"""`protocall train`."""

from argparse import Namespace

from protocall.commands.examples import history, with_retrieval
from protocall.commands.inputs import Inputs
from protocall.domain.records import digest
from protocall.models.extras import needing_llm
from protocall.training.examples import Examples


def train(arguments: Namespace) -> None:
    flags = {
        "preset": arguments.training_preset,
        "learners": arguments.learners,
        "backbones": arguments.backbone,
        "seed": arguments.seed,
    }
    arguments.training = {name: value for name, value in flags.items() if value is not None}
    inputs = Inputs(arguments)
    with needing_llm("Training"):
        from protocall.training import job

    def read() -> Examples:
        precedents = history(arguments, inputs)
        return with_retrieval(precedents, inputs.classifier())

    source = digest(arguments.history.read_bytes()) if arguments.history else inputs.settings.prefix
    if manifest := job.train(arguments.out, source, read, inputs.settings):
        print(f"Wrote chain {manifest.offer.version} to {arguments.out}. See report.html there.")
