"""The boosting loop: one link a round, each weighted to the errors of those before it."""

import logging
import time
from collections.abc import Sequence

import numpy as np
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list

from protocall.domain.records import digest
from protocall.domain.suggestions import RETRIEVAL
from protocall.domain.training import TrainingSettings
from protocall.models import ensemble, prompts
from protocall.models.chain_format import Link, Manifest
from protocall.models.encoder import Array
from protocall.models.learner import Backbone
from protocall.training import augmentation, rule
from protocall.training.backbones import pinned
from protocall.training.decision import fit_decision
from protocall.training.examples import Example, Examples
from protocall.training.fitting import Fitter, Rows
from protocall.training.progress import Progress, Round

log = logging.getLogger(__name__)


class Boosting:
    def __init__(
        self,
        examples: Examples,
        settings: TrainingSettings,
        progress: Progress,
        accelerator: Accelerator,
        writer: augmentation.Writer | None,
    ) -> None:
        self.settings, self.examples, self.labels = settings, examples, examples.labels
        self._progress, self._accelerator, self._writer = progress, accelerator, writer
        self.train, self.held_out, shots = examples.split(settings)
        self._instruction = prompts.instruction(settings, self.labels, shots)
        self.truth, self.held_out_truth = self._columns(self.train), self._columns(self.held_out)
        self._fitter = Fitter(settings, accelerator, len(self.labels))
        self._backbones = {
            name: self._backbone(name)
            for name in dict.fromkeys(settings.backbones[: settings.learners])
        }
        self.rounds = progress.rounds()

    def run(self) -> Manifest:
        settings = self.settings
        if self.rounds:
            log.info("Resuming after %s", self.rounds[-1].link.name)
        self._accelerator.wait_for_everyone()
        if settings.retrieval and not self.rounds:
            on_train, on_held_out = (
                ensemble.retrieval_logs([r.retrieval for r in rows], self.labels)
                for rows in (self.train, self.held_out)
            )
            self._finish(Link(name=RETRIEVAL), self._weights(), on_train, on_held_out)
        while (
            done := len(self.rounds) - settings.retrieval
        ) < settings.learners and not self._should_stop():
            self._add_learner(done)
        confidences = [row.retrieval[0].probability for row in self.examples.rows if row.retrieval]
        return Manifest(
            settings=settings.model_copy(update={"augment_url": None}),
            labels=self.labels,
            instruction=self._instruction,
            links=[each.link for each in self.rounds],
            unsure_below=round(float(np.quantile(confidences or [1], settings.escalated_share)), 4),
            marks=self.examples.marks,
        )

    def decided(self, depth: int) -> Array:
        """The held-out probabilities of the chain's first links."""
        logs = np.stack([each.held_out_logs for each in self.rounds[:depth]], axis=1)
        return ensemble.decide(
            logs, [each.link for each in self.rounds[:depth]], self.settings.decision
        )

    def _add_learner(self, number: int) -> None:
        settings, start, weights = self.settings, time.monotonic(), self._weights()
        backbone, name = self._backbones[settings.backbone(number)], f"learner-{number + 1}"
        repaired, seed = settings.rule == "repaired", 1000 * settings.seed + 10 * number
        # The paper shows earlier answers only at inference. The repair also trains with them.
        shown = self._earlier("training_logs", len(self.train), repaired)
        sources, generated = self._generate(weights, seed)
        cases = [row.case for row in (*self.train, *generated)]
        origins = np.concatenate([np.arange(len(self.train)), sources]).astype(int)
        built = backbone.prompter.build(cases, [shown[origin] for origin in origins])

        def rows(chosen: Array) -> Rows:
            """Generated rows go wherever their source does, and halve its weight between them."""
            [places] = np.nonzero(chosen[origins])
            shared = (weights / np.bincount(origins))[origins[places]]
            return Rows([built[place] for place in places], self.truth[origins[places]], shared)

        def held_out(with_answers: bool) -> Rows:
            earlier = self._earlier("held_out_logs", len(self.held_out), with_answers)
            asked = backbone.prompter.build([row.case for row in self.held_out], earlier)
            return Rows(asked, self.held_out_truth, np.ones(len(asked)))

        training_logs = None
        used_later = settings.shrinkage or settings.recurrent or settings.augment_model
        if repaired and used_later and number < settings.learners - 1:
            marks = (int(digest(f"{seed}{row.case}".encode()), 16) for row in self.train)
            folds = np.array([mark % settings.folds for mark in marks])
            training_logs = self._fitter.out_of_fold(
                backbone, folds, rows, built, held_out(True), seed, name
            )
        learner, curve = self._fitter.fit(
            backbone, rows(np.ones(len(self.train), bool)), held_out(repaired), seed, name
        )
        if not repaired:
            training_logs = self._fitter.answer(learner, built[: len(self.train)])
        content = learner.dump()
        link = Link(name=name, backbone=backbone.spec, checksum=digest(content))
        self._progress.write(link.file, content)
        held_out_logs = self._fitter.answer(learner, held_out(True).prompts)
        self._finish(
            link,
            weights,
            training_logs,
            held_out_logs,
            curve,
            len(generated),
            time.monotonic() - start,
        )

    def _finish(
        self,
        link: Link,
        weights: Array,
        training_logs: Array | None,
        held_out_logs: Array,
        curve: Sequence[tuple[float, float]] = (),
        generated: int = 0,
        seconds: float = 0,
    ) -> None:
        if training_logs is None:
            error = float((held_out_logs.argmax(1) != self.held_out_truth).mean())
        else:
            error = rule.weighted_error(weights, training_logs.argmax(1) != self.truth)
        alpha = rule.alpha(error, len(self.labels))
        logs = np.stack([*(each.held_out_logs for each in self.rounds), held_out_logs], axis=1)
        alphas = [*(each.link.alpha for each in self.rounds), alpha]
        coefficients = fit_decision(logs, alphas, self.held_out_truth, self.settings.decision)
        link = link.model_copy(
            update={"error": round(error, 4), "alpha": alpha, "coefficients": coefficients}
        )
        finished = Round(
            link=link,
            weights=weights,
            training_logs=training_logs,
            held_out_logs=held_out_logs,
            curve=list(curve),
            generated=generated,
            seconds=seconds,
        )
        self._progress.add(len(self.rounds), finished)
        self.rounds.append(finished)
        accuracy = (self.decided(len(self.rounds)).argmax(1) == self.held_out_truth).mean()
        if self._accelerator.is_main_process:
            log.info(
                "Finished %s in %.0f s: error %.3f, alpha %.2f, chain's held-out accuracy %.3f",
                link.name,
                seconds,
                error,
                alpha,
                accuracy,
            )

    def _weights(self) -> Array:
        if not self.rounds or self.rounds[-1].training_logs is None:
            return np.full(len(self.train), 1 / len(self.train))
        last = self.rounds[-1]
        return rule.reweighted(
            last.weights, last.training_logs.argmax(1) != self.truth, last.link.alpha, self.settings
        )

    def _should_stop(self) -> bool:
        """Once more learners have not lowered the held-out loss."""
        first, rows = 1 + self.settings.retrieval, np.arange(len(self.held_out))
        depths = range(first, len(self.rounds) + 1)
        losses = [
            -np.log(self.decided(depth)[rows, self.held_out_truth] + 1e-9).mean()
            for depth in depths
        ]
        return (
            bool(losses)
            and len(losses) - 1 - int(np.argmin(losses)) >= self.settings.learner_patience
        )

    def _earlier(self, kind: str, count: int, wanted: bool) -> list[prompts.Earlier]:
        if not (self.rounds and self.settings.recurrent and wanted):
            return [()] * count
        logs = np.stack([getattr(each, kind) for each in self.rounds], axis=1)
        return ensemble.earlier_answers(logs, [each.link for each in self.rounds], self.labels)

    def _generate(self, weights: Array, seed: int) -> tuple[list[int], list[Example]]:
        """A row like each of the heaviest that the last link got wrong."""
        made: dict[int, Example] = {}
        if self._writer and self.rounds:
            [wrong] = np.nonzero(self.rounds[-1].training_logs.argmax(1) != self.truth)
            wrong = np.random.default_rng(seed).permutation(wrong)
            heaviest = wrong[np.argsort(-weights[wrong], kind="stable")].tolist()
            sources = {place: self.train[place] for place in heaviest[: self.settings.augment_rows]}
            made = augmentation.imitate(sources, self.examples, self._writer)
        [made] = broadcast_object_list([made])
        return list(made), list(made.values())

    def _backbone(self, name: str) -> Backbone:
        device = self._accelerator.device
        backbone = Backbone(
            pinned(name, self.settings, device), self.settings, self._instruction, device
        )
        # Now, not hours from now: the last learner's prompt must fit.
        links = (self.settings.learners - 1 + self.settings.retrieval) * self.settings.recurrent
        longest = [((label, 0.55),) * links for label in self.labels]
        backbone.prompter.build([self.train[0].case] * len(longest), longest)
        return backbone

    def _columns(self, rows: Sequence[Example]) -> Array:
        return np.searchsorted(self.labels, [row.label for row in rows])
