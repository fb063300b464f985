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
    # Before NumPy and FAISS load. Their idle threads would spin, and starve other processes.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
    if arguments.job == "services.worker":
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    import protocall.logs as logs
    from protocall.domain.errors import ProtocallError

    module, function = arguments.job.split(".")
    logs.configure(
        as_json=module == "services" and not sys.stderr.isatty(),
        level=logging.INFO if module in ("services", "train") else logging.WARNING,
    )
    os.umask(0o077)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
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
    except Exception as error:
        print(f"protocall: stopped by {logs.described(error)}", file=sys.stderr)
        return 1
    return 0
