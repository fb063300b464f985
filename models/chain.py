"""A trained chain, answering escalated orders."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from protocall.domain.chain import Escalation, Verdict
from protocall.domain.errors import FormatError
from protocall.domain.records import digest
from protocall.domain.suggestions import CANDIDATES, Candidate, LearnerAnswer
from protocall.models import ensemble
from protocall.models.chain_format import BackboneSpec, read_manifest
from protocall.models.encoder import Array
from protocall.models.learner import Backbone, Learner
from protocall.models.pretrained import pick_device


class Chain:
    def __init__(self, folder: Path, device: str | None = None) -> None:
        self.manifest = manifest = read_manifest(folder)
        self.offer, self._marks = manifest.offer, frozenset(manifest.marks)
        backbones: dict[BackboneSpec, Backbone] = {}
        self._learners: dict[str, Learner] = {}
        for link in manifest.links:
            if spec := link.backbone:
                content = (
                    (folder / link.file).read_bytes() if (folder / link.file).exists() else b""
                )
                if digest(content) != link.checksum:
                    raise FormatError(f"{folder / link.file} is missing or damaged.")
                if spec not in backbones:
                    backbones[spec] = Backbone(
                        spec, manifest.settings, manifest.instruction, pick_device(device)
                    )
                self._learners[link.name] = Learner(backbones[spec], len(manifest.labels))
                self._learners[link.name].restore(content)

    def answer(self, escalations: Sequence[Escalation]) -> list[Verdict | None]:
        """No verdict where retrieval knows better: a new protocol, or a correction made since."""
        places = [
            place
            for place, each in enumerate(escalations)
            if self.offer.knows(each.candidates) and self._marks.issuperset(each.corrections)
        ]
        verdicts = dict(
            zip(places, self.verdicts([escalations[place] for place in places]), strict=True)
        )
        return [verdicts.get(place) for place in range(len(escalations))]

    def verdicts(self, escalations: Sequence[Escalation]) -> list[Verdict]:
        logs, probabilities, depths = self.run(escalations)
        labels, links = self.manifest.labels, self.manifest.links
        return [
            Verdict(
                revision=escalation.revision,
                instead_of=escalation.candidates[0].protocol,
                chain=self.offer.version,
                candidates=[
                    Candidate(protocol=labels[column], probability=round(float(decided[column]), 4))
                    for column in np.argsort(-decided, kind="stable")[:CANDIDATES]
                ],
                learners=[
                    LearnerAnswer(
                        learner=link.name,
                        protocol=labels[own.argmax()],
                        probability=round(min(1.0, float(np.exp(own.max()))), 4),
                        error=link.error,
                    )
                    for link, own in zip(links[:depth], answers, strict=False)
                ],
            )
            for escalation, answers, decided, depth in zip(
                escalations, logs, probabilities, depths, strict=True
            )
        ]

    def run(
        self, escalations: Sequence[Escalation], stop_early: bool = True
    ) -> tuple[Array, Array, Array]:
        """Each link's logs, the decision, and how many links each order went through."""
        settings, labels, links = self.manifest.settings, self.manifest.labels, self.manifest.links
        logs = np.zeros((len(escalations), len(links), len(labels)))
        probabilities, depths = (
            np.zeros((len(escalations), len(labels))),
            np.zeros(len(escalations), int),
        )
        rows = np.arange(len(escalations))
        for depth, link in enumerate(links):
            if not len(rows):
                break
            if learner := self._learners.get(link.name):
                shown = depth if settings.recurrent else 0
                earlier = ensemble.earlier_answers(logs[rows, :shown], links[:shown], labels)
                cases = [escalations[row].case for row in rows.tolist()]
                logs[rows, depth] = learner.answer(learner.backbone.prompter.build(cases, earlier))
            else:
                logs[:, depth] = ensemble.retrieval_logs(
                    [each.candidates for each in escalations], labels
                )
            so_far = logs[rows, : depth + 1]
            probabilities[rows] = ensemble.decide(so_far, links[: depth + 1], settings.decision)
            depths[rows] = depth + 1
            # The paper's two rules are defined over every learner, so they never stop early.
            if stop_early and settings.decision == "pool":
                rows = rows[~ensemble.is_settled(so_far, probabilities[rows])]
        return logs, probabilities, depths
