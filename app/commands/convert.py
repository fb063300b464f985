"""`protocall convert`."""

import sys
from argparse import Namespace

from protocall.commands.inputs import Inputs


def convert(arguments: Namespace) -> None:
    for order in Inputs(arguments).orders(arguments.file):
        sys.stdout.buffer.write(order.model_dump_json(exclude_none=True).encode() + b"\n")
