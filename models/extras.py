"""Says how to get the extra that a feature needs."""

from collections.abc import Iterator
from contextlib import contextmanager

from protocall.domain.errors import ModelError


@contextmanager
def needing_llm(feature: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModelError(
            f"{feature} needs {error.name}, from the extra `llm`. "
            'In the Protocall folder, run: pip install ".[llm]"'
        ) from None
