"""Protocall suggests scan protocols from a department's own past decisions."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from protocall.domain.errors import (
        FormatError,
        InputError,
        ModelError,
        ProtocallError,
        ServiceError,
        SettingsError,
    )
    from protocall.domain.settings import Settings
    from protocall.domain.suggestions import Suggestion
    from protocall.domain.views import View
    from protocall.indexing.classifier import Classifier

__all__ = [
    "Classifier",
    "FormatError",
    "InputError",
    "ModelError",
    "ProtocallError",
    "ServiceError",
    "Settings",
    "SettingsError",
    "Suggestion",
    "View",
]

_HOMES = {
    "Classifier": "indexing.classifier",
    "Settings": "domain.settings",
    "Suggestion": "domain.suggestions",
    "View": "domain.views",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that `protocall --help` loads nothing heavy."""
    if name not in __all__:
        raise AttributeError(f"module 'protocall' has no attribute {name!r}")
    return getattr(import_module(f"protocall.{_HOMES.get(name, 'domain.errors')}"), name)
