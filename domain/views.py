"""Views: a field or a prompt over fields, through an encoder. Presets are sets of them."""

from collections.abc import Callable
from functools import cache
from operator import itemgetter
from string import Formatter
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, PositiveInt, model_validator

from protocall.domain.orders import Case

Preset = Literal["default", "lexical", "accurate", "paper"]
Pooling = Literal["mean", "cls", "last"]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class View(Options):
    name: str
    prompt: str = "{reason}"
    encoder: str
    """`word`, `char`, `minilm`, or a Hugging Face model's name or folder."""
    revision: str | None = None
    runtime: Literal["transformers", "onnx"] = "transformers"
    pooling: Pooling | None = None
    max_tokens: PositiveInt | None = None
    dtype: Literal["float32", "bfloat16"] = "float32"
    """bfloat16 halves a model's memory, and lets a vector vary a little with its batch."""
    needs_all_fields: bool = False
    pca: PositiveInt | None = None
    metric: Literal["inner-product", "euclidean"] = "inner-product"
    threshold: float = 0.0
    """For the paper's methods: a neighbour that scores less than this is no candidate."""

    @model_validator(mode="after")
    def _reads_known_fields(self) -> Self:
        if not self.fields or not self.fields <= {*Case._fields}:
            raise ValueError("a prompt must hold {reason}, {text} or {procedure}, and no other")
        return self

    @property
    def fields(self) -> set[str]:
        return _fields(self.prompt)

    def applies_to(self, present: set[str]) -> bool:
        return self.fields <= present if self.needs_all_fields else bool(self.fields & present)

    def render(self, cases: list[Case]) -> list[str]:
        """The text to encode for each case. It is empty where the view does not apply."""
        return _renderer(self.prompt, self.needs_all_fields)(cases)


def _fields(prompt: str) -> set[str]:
    named = {name for _, name, _, _ in Formatter().parse(prompt) if name is not None}
    return {"reason" if name == "text" else name for name in named}


@cache
def _renderer(prompt: str, needs_all_fields: bool) -> Callable[[list[Case]], list[str]]:
    places = [Case._fields.index(field) for field in _fields(prompt)]
    if prompt == f"{{{Case._fields[places[0]]}}}":
        return lambda cases: list(map(itemgetter(*places), cases))
    enough, wanted = all if needs_all_fields else any, itemgetter(*places, *places)
    return lambda cases: [
        prompt.format(text=case[0], reason=case[0], procedure=case[1])
        if enough(wanted(case))
        else ""
        for case in cases
    ]


def _on_each_field(*encoders: str) -> list[View]:
    return [
        View(name=f"{field}-{encoder}", prompt=f"{{{field}}}", encoder=encoder)
        for field in Case._fields
        for encoder in encoders
    ]


_BOTH = "Procedure: {procedure}. Reason for exam: {reason}"
_DEFAULT = [
    *_on_each_field("word", "char", "minilm"),
    View(name="prompt-minilm", prompt=_BOTH, encoder="minilm", needs_all_fields=True),
]

# Quoted from "Training Free Adaptive Text Classification through Aggregated Large Language
# Models", section 4.1. They are the method's settings, so their grammar is left as it is.
_PAPER_PROMPTS = [
    "An patient has been brought to our hospital, accompanied by observations {reason} and "
    "{procedure} from another physician. What protocol for a scan would you suggest for it, "
    "considering these characteristics?",
    "With the arrival of an patient at our hospital, accompanied by {reason} and {procedure} "
    "from another expert, we're looking for a fitting protocol for a scan. Can you provide your "
    "recommendation?",
]
_PAPER_MODELS: dict[str, dict[str, Any]] = {
    "biogpt": {"encoder": "microsoft/biogpt"},
    "gatortron": {"encoder": "UFNLP/gatortron-base"},
    "biomistral": {"encoder": "BioMistral/BioMistral-7B", "dtype": "bfloat16"},
}

PRESETS: dict[Preset, list[View]] = {
    "default": _DEFAULT,
    "lexical": _on_each_field("word", "char"),
    "accurate": [
        *_DEFAULT,
        View(
            name="mpnet",
            prompt="{reason} {procedure}",
            encoder="sentence-transformers/all-mpnet-base-v2",
            revision="e8c3b32edf5434bc2275fc9bab85f82640a19130",
        ),
        View(
            name="e5",
            prompt="query: {reason} {procedure}",
            encoder="intfloat/e5-small-v2",
            revision="ffb93f3bd4047442299a41ebb6fa998a38507c52",
        ),
    ],
    "paper": [
        View(name=f"{name}-{number}", prompt=prompt, **model)
        for name, model in _PAPER_MODELS.items()
        for number, prompt in enumerate(_PAPER_PROMPTS, start=1)
    ],
}
