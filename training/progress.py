"""What an unfinished job keeps in its folder, so that it resumes from the last finished learner."""

import shutil
from pathlib import Path

from protocall.domain.errors import InputError
from protocall.domain.files import replacing
from protocall.domain.packed import Packed
from protocall.domain.records import Stored
from protocall.domain.training import TrainingSettings
from protocall.models.chain_format import MANIFEST, Link
from protocall.training.examples import Examples


class Round(Stored):
    link: Link
    weights: Packed
    """The training rows' weights that this link was given."""
    training_logs: Packed
    """Its answers for the training rows. None where no later learner needs them."""
    held_out_logs: Packed
    generated: int = 0
    curve: list[tuple[float, float]] = []
    seconds: float = 0


class Run(Stored):
    source: str
    settings: TrainingSettings
    examples: Examples


class Progress:
    """It holds order text, so it is private, and goes once the chain is written."""

    def __init__(self, folder: Path, writes: bool = True) -> None:
        self.folder, self._writes, self._own = folder, writes, folder / "unfinished"

    def resume(self, source: str, settings: TrainingSettings) -> Examples | None:
        """The rows of the interrupted run, since a topic may have grown. None for a new run."""
        if (self.folder / MANIFEST).exists():
            raise InputError(f"{self.folder} already holds a trained chain. Name another folder.")
        if not (self._own / "run.json").exists():
            return None
        run = Run.read((self._own / "run.json").read_bytes())
        if run.source != source or run.settings.model_dump() != settings.model_dump():
            raise InputError(
                f"{self.folder} holds an unfinished run with other rows or settings. Run that one "
                "again to resume it, or name another folder."
            )
        return run.examples

    def begin(self, run: Run) -> None:
        self.write("unfinished/run.json", run.json_bytes())

    def rounds(self) -> list[Round]:
        paths = sorted(self._own.glob("round-*.json"))
        return [Round.read(path.read_bytes()) for path in paths]

    def add(self, number: int, finished: Round) -> None:
        self.write(f"unfinished/round-{number:02}.json", finished.json_bytes())

    def write(self, name: str, content: bytes) -> None:
        if self._writes:
            for folder in (self.folder, (self.folder / name).parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(self.folder / name) as file:
                file.write(content)

    def end(self) -> None:
        if self._writes:
            shutil.rmtree(self._own, ignore_errors=True)
