"""The command line. Results go to standard output; progress and logs to standard error."""

import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from protocall.arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    from protocall.domain.errors import ProtocallError

    logging.basicConfig(
        level=logging.ERROR, format="%(asctime)s %(levelname)s %(name)s: %(message)s"
    )
    logging.getLogger("protocall").setLevel(logging.WARNING)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    module, function = arguments.job.split(".")
    try:
        getattr(import_module(f"protocall.commands.{module}"), function)(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ProtocallError, OSError) as error:
        print(f"protocall: {error}", file=sys.stderr)
        return 1
    return 0
