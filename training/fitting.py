"""Fine-tunes one learner, on one process or several."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import transformers
from accelerate import Accelerator
from accelerate.utils import gather_object
from tqdm import tqdm

from protocall.domain.errors import ModelError
from protocall.domain.training import TrainingSettings
from protocall.models.encoder import Array
from protocall.models.learner import Backbone, Learner
from protocall.models.prompts import Prompt
from protocall.training import rule

FEWEST_EPOCHS, MOST_EPOCHS, ENOUGH_STEPS = 4, 20, 600
HEAD_RATE = 2e-3


@dataclass(frozen=True)
class Rows:
    prompts: Sequence[Prompt]
    labels: Array
    weights: Array


class Fitter:
    def __init__(self, settings: TrainingSettings, accelerator: Accelerator, classes: int) -> None:
        self._settings, self._accelerator, self._classes = settings, accelerator, classes
        self._latest: Learner | None = None

    def fit(
        self, backbone: Backbone, train: Rows, held_out: Rows, seed: int, name: str
    ) -> tuple[Learner, list[tuple[float, float]]]:
        """The learner at its best epoch, good until the next fit, and each epoch's two losses."""
        settings, accelerator = self._settings, self._accelerator
        transformers.set_seed(seed)
        learner, random = Learner(backbone, self._classes), np.random.default_rng(seed)
        if self._latest and self._latest.backbone is backbone:
            learner.body.delete_adapter(self._latest.adapter)
        self._latest = learner
        steps = math.ceil(len(train.labels) / settings.batch)
        epochs = settings.epochs or int(np.clip(ENOUGH_STEPS // steps, FEWEST_EPOCHS, MOST_EPOCHS))
        adapter = [each for each in learner.body.parameters() if each.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": adapter},
            {"params": learner.head.parameters(), "lr": HEAD_RATE},
        ]
        optimizer = torch.optim.AdamW(groups, settings.learning_rate, fused=True)
        schedule = transformers.get_linear_schedule_with_warmup(  # type: ignore[no-untyped-call]
            optimizer, steps * epochs // 15, steps * epochs
        )
        model = accelerator.prepare_model(learner)
        curve: list[tuple[float, float]] = []
        best, kept, stale = (-1.0, 0.0), b"", 0
        with tqdm(
            total=steps * epochs, desc=name, leave=False, disable=not accelerator.is_main_process
        ) as bar:
            while len(curve) < epochs and stale < settings.epoch_patience:
                model.train()
                total = torch.zeros((), device=backbone.device)
                for rows, weights in self._batches(train, random):
                    total += self._accumulate(model, learner, train, rows, weights)
                    torch.nn.utils.clip_grad_norm_([*adapter, *learner.head.parameters()], 1.0)
                    optimizer.step()
                    schedule.step()
                    optimizer.zero_grad()
                    bar.update()
                logs = self.answer(learner, held_out.prompts)
                loss = -float(logs[np.arange(len(logs)), held_out.labels].mean())
                if not math.isfinite(loss):
                    raise ModelError(f"{name} diverged. Lower training.learning_rate.")
                curve.append((float(accelerator.reduce(total, "mean")) / steps, loss))
                standing = float((logs.argmax(1) == held_out.labels).mean()), -loss
                best, kept, stale = (
                    (standing, learner.dump(), 0) if standing > best else (best, kept, stale + 1)
                )
        accelerator.free_memory()
        learner.restore(kept)
        return learner, curve

    def out_of_fold(
        self,
        backbone: Backbone,
        folds: Array,
        rows: Callable[[Array], Rows],
        prompts: Sequence[Prompt],
        held_out: Rows,
        seed: int,
        name: str,
    ) -> Array:
        """Each row's answer from a learner that never saw its fold. `rows` takes a mask of them."""
        logs = np.zeros((len(folds), self._classes))
        for fold in np.unique(folds).tolist():
            stand_in, _ = self.fit(
                backbone, rows(folds != fold), held_out, seed + 1 + fold, f"{name}, fold {fold + 1}"
            )
            [own] = np.nonzero(folds == fold)
            logs[own] = self.answer(stand_in, [prompts[place] for place in own.tolist()])
        return logs

    def answer(self, learner: Learner, prompts: Sequence[Prompt]) -> Array:
        """The processes share the work, and each gets all the answers."""
        with self._accelerator.split_between_processes(list(prompts)) as own:
            return np.vstack(gather_object([learner.answer(own)]))

    def _batches(self, train: Rows, random: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """Rows of similar length, with weights that average 1 over the epoch."""
        rows, weights = np.arange(len(train.labels)), train.weights / train.weights.mean()
        if self._settings.weighting == "counts":
            rows, weights = np.repeat(rows, rule.counts(weights, random)), np.ones_like(weights)
        lengths = np.array([len(train.prompts[row].tokens) for row in rows.tolist()])
        rows = rows[np.argsort(lengths * random.uniform(0.85, 1.15, len(rows)))]
        batches = np.array_split(rows, math.ceil(len(rows) / self._settings.batch))
        for place in random.permutation(len(batches)):
            yield batches[place], weights[batches[place]]

    def _accumulate(
        self, model: torch.nn.Module, learner: Learner, train: Rows, rows: Array, weights: Array
    ) -> torch.Tensor:
        """Add up the gradient of one batch's weighted loss. Returns this process's part of it."""
        accelerator, device = self._accelerator, learner.backbone.device
        own = np.arange(accelerator.process_index, len(rows), accelerator.num_processes)
        # Gradients are averaged over processes. One with no row must still take part.
        scale = accelerator.num_processes / len(rows) if len(own) else 0
        parts = (
            np.array_split(own, math.ceil(len(own) / self._settings.micro_batch))
            if len(own)
            else [np.array([0])]
        )
        total = torch.zeros((), device=device)
        for part in parts:
            with nullcontext() if part is parts[-1] else accelerator.no_sync(model):
                scores = model(*learner.tensors([train.prompts[row] for row in rows[part]]))
                labels = torch.as_tensor(train.labels[rows[part]], device=device)
                losses = torch.nn.functional.cross_entropy(scores, labels, reduction="none")
                loss = (
                    scale
                    * losses
                    @ torch.as_tensor(weights[part], dtype=losses.dtype, device=device)
                )
                accelerator.backward(loss)
            total += loss.detach()
        return total
