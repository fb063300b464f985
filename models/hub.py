"""A model's files, from a folder or the Hugging Face hub."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError

from protocall.domain.errors import ModelError, ProtocallError
from protocall.domain.views import Pooling
from protocall.models.extras import needing_llm

_POOLING_MODES: dict[str, Pooling] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_lasttoken": "last",
    "pooling_mode_mean_tokens": "mean",
}


class ModelFiles:
    def __init__(self, model: str, revision: str | None) -> None:
        self.model, self.revision = model, revision
        self._folder = Path(model) if Path(model).is_dir() else None

    def path(self, name: str) -> Path:
        if self._folder:
            if not (self._folder / name).exists():
                raise FileNotFoundError(f"{self._folder} has no {name}")
            return self._folder / name
        # The cache first, so that a model stays at the commit that was fetched, and asks no host.
        cached = try_to_load_from_cache(self.model, name, revision=self.revision)
        if cached is not None and not isinstance(cached, str):
            raise FileNotFoundError(f"{self.model} has no {name}")
        return Path(cached or hf_hub_download(self.model, name, revision=self.revision))

    def load(self, kind: Any, **options: Any) -> Any:
        """A class of transformers, from the cache if that holds it. No code of the model's runs."""
        read = partial(kind.from_pretrained, trust_remote_code=False, **options)
        snapshot = self._snapshot()
        if self._folder:
            return read(str(snapshot))
        # Weights come last. Without its files, a tokenizer may load all the same, and be empty.
        if any(each.suffix in (".safetensors", ".bin") for each in snapshot.iterdir()):
            # As a folder: by name, transformers asks the hub for an adapter even when told not to.
            with suppress(OSError, ValueError):
                return read(str(snapshot))
        return read(self.model, revision=snapshot.name)

    def _snapshot(self) -> Path:
        """The folder of its files, which the cache names by their commit."""
        return self.path("config.json").parent

    def settings(self, name: str) -> dict[str, Any]:
        """A JSON file that only some models have."""
        try:
            return dict(json.loads(self.path(name).read_bytes()))
        except EntryNotFoundError as error:
            answers = (getattr(each, "response", None) for each in (error, error.__cause__))
            if not any(each and each.status_code == 404 for each in answers):
                raise  # Unknown is not absent: a guess at the pooling would give other vectors.
            # The hub's client caches an absence like this, but not behind every mirror.
            snapshot = self._snapshot()
            absent = snapshot.parent.with_name(".no_exist") / snapshot.name / name
            absent.parent.mkdir(parents=True, exist_ok=True)
            absent.touch()
        except FileNotFoundError:
            pass
        return {}

    def trained_pooling(self) -> Pooling | None:
        """The pooling that a sentence-transformers model was trained with."""
        modes = self.settings("1_Pooling/config.json")
        if named := modes.get("pooling_mode"):
            modes = {name: name.startswith(f"pooling_mode_{named}") for name in _POOLING_MODES}
        return next((mode for name, mode in _POOLING_MODES.items() if modes.get(name)), None)

    def trained_window(self) -> int | None:
        return self.settings("sentence_bert_config.json").get("max_seq_length")

    def version(self) -> str:
        """The hub's commit, or a digest of the folder's files."""
        if not self._folder:
            return self._snapshot().name
        digest = hashlib.sha256()
        for path in sorted(filter(Path.is_file, self._folder.rglob("*"))):
            if not any(part.startswith(".") for part in path.relative_to(self._folder).parts):
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Turn whatever the model libraries raise into a ModelError."""
        try:
            with needing_llm(f"The model {self.model!r}"):
                yield
        except ProtocallError:
            raise
        except Exception as error:
            raise ModelError(
                f"The model {self.model!r} could not be loaded. Check its name or folder, and that "
                f"huggingface.co can be reached the first time.\n{type(error).__name__}: {error}"
            ) from error
