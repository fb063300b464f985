"""Logs: a line of JSON each, unless a person is reading. None may hold order text or a secret."""

import logging
import sys
import traceback

from pythonjsonlogger.json import JsonFormatter

QUIET_SECONDS = 10


def configure(as_json: bool, level: int = logging.WARNING) -> None:
    fields = "%(asctime)s %(levelname)s %(name)s: %(message)s"
    names = {"asctime": "time", "levelname": "level", "name": "logger"}
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        JsonFormatter(fields, rename_fields=names) if as_json else logging.Formatter(fields)
    )
    handler.addFilter(_Throttle())
    handler.addFilter(_without_values)
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("protocall").setLevel(level)


def described(error: BaseException) -> str:
    """An exception's message may quote the text that it failed on. Its type and frames cannot."""
    return f"{type(error).__name__}:\n{''.join(traceback.format_tb(error.__traceback__))}"


class _Throttle(logging.Filter):
    """While a broker is down, its client reports every retry, many times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        if record.name.startswith("protocall"):
            return True
        if is_due := record.created > self._last.get(place, 0) + QUIET_SECONDS:
            self._last[place] = record.created
        return is_due


def _without_values(record: logging.LogRecord) -> bool:
    """A library may log any value that it holds, so keep only where it was and what was raised."""
    if not record.name.startswith("protocall"):
        template, values = record.msg, record.args if isinstance(record.args, tuple) else ()
        raised = [type(each).__name__ for each in values if isinstance(each, BaseException)]
        record.msg = f"{' '.join(raised) or 'An error'} at {record.filename}:{record.lineno}"
        record.msg += f": {template}" if values and record.name.startswith("aiokafka") else ""
        record.args = ()
    if record.exc_info and record.exc_info[1]:
        record.msg, record.args = f"{record.getMessage()}: {described(record.exc_info[1])}", ()
    record.exc_info = record.exc_text = None
    return True
