"""The settings of `protocall train`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from protocall.domain.views import Options

Decision = Literal["pool", "vote", "last"]

# From "Pushing The Limit of LLM Capacity for Text Classification", sections 3 and 4.1.
_PAPER = {
    "learners": 7,
    "backbones": ["meta-llama/Llama-2-7b-hf"],
    "rule": "paper",
    "weighting": "counts",
    "retrieval": False,
    "decision": "last",
    "epochs": 10,
    "learning_rate": 3e-4,
    "batch": 128,
    "micro_batch": 8,
    "listed_labels": 1000,
    "max_tokens": 2048,
    "learner_patience": 7,
}


class TrainingSettings(Options):
    preset: Literal["default", "paper"] = "default"
    learners: Annotated[int, Field(ge=1, le=32)] = 3
    backbones: Annotated[list[str], Field(min_length=1)] = ["intfloat/e5-small-v2"]
    four_bit: bool | None = None

    rule: Literal["repaired", "paper"] = "repaired"
    weighting: Literal["loss", "counts"] = "loss"
    shrinkage: Annotated[float, Field(ge=0, le=1)] = 0.25
    weight_cap: Annotated[float, Field(ge=1)] = 4
    folds: Annotated[int, Field(ge=2)] = 2
    retrieval: bool = True
    recurrent: bool = True
    decision: Decision = "pool"
    learner_patience: PositiveInt = 2

    task: str = "PROTOCOL"
    listed_labels: NonNegativeInt = 8
    shots: NonNegativeInt = 0
    max_tokens: PositiveInt = 384

    epochs: PositiveInt | None = None
    epoch_patience: PositiveInt = 3
    learning_rate: PositiveFloat = 1e-3
    batch: PositiveInt = 32
    micro_batch: PositiveInt = 32
    lora_rank: PositiveInt = 16
    held_out_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    escalated_share: Annotated[float, Field(gt=0, le=1)] = 0.28
    seed: NonNegativeInt = 0

    augment_model: str | None = None
    augment_url: str | None = None
    augment_rows: PositiveInt = 200

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.augment_url and not self.augment_model:
            raise ValueError("augment_url needs augment_model, the model to ask there")
        return self

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, given: Any) -> Any:
        return (
            _PAPER | given if isinstance(given, dict) and given.get("preset") == "paper" else given
        )

    def backbone(self, learner: int) -> str:
        """Learners, counted from 0, take the backbones in turn."""
        return self.backbones[learner % len(self.backbones)]
