"""`protocall replay`: an evaluation through Kafka."""

import asyncio
from argparse import Namespace
from functools import partial

from protocall.commands.inputs import Inputs
from protocall.commands.results import Plan, check_outputs, show
from protocall.deploy.stack import services
from protocall.domain.errors import InputError
from protocall.evaluation import trial
from protocall.streams.recording import read_recording, rerun
from protocall.streams.scratch import scratch_pipeline


def replay(arguments: Namespace) -> None:
    if arguments.recorded == bool(arguments.history) or (arguments.recorded and arguments.test):
        raise InputError("Give either --history, with or without --test, or --recorded.")
    check_outputs(arguments)
    inputs = Inputs(arguments)
    if arguments.recorded:
        recording = asyncio.run(read_recording(inputs.settings))
        history, inputs.catalogue = recording.history, inputs.catalogue or recording.catalogue
        run = partial(rerun, recording.messages)
    else:
        plan = Plan.of(arguments, inputs)
        history = plan.history
        run = partial(trial.run, rows=plan.rows, learn_every=plan.learn_every)
    with (
        services(inputs.settings) as settings,
        scratch_pipeline(settings, inputs.catalogue, history, arguments.chain) as pipeline,
    ):
        answers = run(pipeline, catalogue=inputs.catalogue)
    show(arguments, inputs, history, answers)
