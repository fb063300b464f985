"""The paper's augmentation: a language model writes an order like each misclassified one."""

from collections.abc import Callable
from typing import Any

import httpx2
from pydantic import SecretStr

from protocall.domain.errors import ModelError
from protocall.domain.orders import Case
from protocall.domain.records import fold
from protocall.models.hub import ModelFiles
from protocall.training.examples import Example, Examples

Writer = Callable[[str], str]
REQUEST = (
    "Rewrite this text in other words, in the same style and with the same meaning. "
    "Reply with only the new text.\n\n"
)
LONGEST_TEXT, NEW_TOKENS = 2000, 128


def imitate(sources: dict[int, Example], real: Examples, write: Writer) -> dict[int, Example]:
    """A new row for each source, unless the model only wrote a real one."""
    known = {row.case for row in real.rows}
    return {
        place: Example(case=case, label=source.label)
        for place, source in sources.items()
        if (case := similar(source.case, write)) and case not in known
    }


def similar(case: Case, write: Writer) -> Case | None:
    """The procedure is a pick-list value, so only the reason is rewritten."""
    reason = fold(write(REQUEST + case.reason[:LONGEST_TEXT])).strip('"') if case.reason else ""
    return case._replace(reason=reason) if reason and reason != case.reason else None


def endpoint_writer(url: str, model: str, key: SecretStr | None) -> Writer:
    """Order text goes to this URL and nowhere else: no redirect is followed."""
    headers = {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}

    def write(request: str) -> str:
        body = {
            "model": model,
            "messages": [{"role": "user", "content": request}],
            "max_tokens": NEW_TOKENS,
        }
        try:
            response = httpx2.post(
                f"{url.rstrip('/')}/chat/completions", json=body, headers=headers, timeout=120
            )
            return str(response.raise_for_status().json()["choices"][0]["message"]["content"] or "")
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError) as error:
            cause = (
                error.response.status_code
                if isinstance(error, httpx2.HTTPStatusError)
                else type(error).__name__
            )
            raise ModelError(f"training.augment_url gave no chat completion ({cause}).") from None

    return write


def local_writer(model: str, device: Any) -> Writer:
    import transformers

    files = ModelFiles(model, None)
    with files.loading():
        tokenizer = files.load(transformers.AutoTokenizer)
        generate: Any = transformers.pipeline(
            "text-generation",
            files.load(transformers.AutoModelForCausalLM, dtype="auto"),
            tokenizer=tokenizer,
            device=device,
        )
    generate.generation_config.update(max_new_tokens=NEW_TOKENS, max_length=None, do_sample=True)

    def write(request: str) -> str:
        chat = generate.tokenizer.chat_template is not None
        prompt = [{"role": "user", "content": request}] if chat else f"{request}\n\nNew text:"
        return (
            str(generate(prompt, return_full_text=False)[0]["generated_text"])
            .strip()
            .partition("\n")[0]
        )

    return write
