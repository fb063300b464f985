"""A chain's speed beside calling each learner in turn, and its memory with seven learners."""

import shutil
import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from chain import escalations
from common import peak_megabytes, print_header, print_row

from protocall.domain.chain import Escalation
from protocall.models import ensemble, prompts
from protocall.models.chain_format import MANIFEST, read_manifest
from protocall.models.loading import load_chain
from protocall.training.examples import Examples

BATCH = 32
MEMORY = """
import sys
from pathlib import Path
from protocall.domain.chain import Escalation
from protocall.models.loading import load_chain
asked = [Escalation.read(line) for line in Path(sys.argv[1], "asked").read_bytes().splitlines()]
load_chain(Path(sys.argv[1]), "cpu").run(asked, stop_early=False)
"""


def options(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a chain from the chain benchmark, on an encoder")
    parser.add_argument("rows", type=Path, help="that benchmark's SET-test.json")
    parser.add_argument("--orders", type=int, default=500)


def plain(folder: Path) -> Callable[[Sequence[Escalation]], np.ndarray]:
    """Each learner as its own transformers and peft model, over padded batches in arrival order."""
    import peft
    import safetensors.torch
    import torch
    import transformers

    manifest, learners = read_manifest(folder), {}
    device = "cuda" if torch.cuda.is_available() else "cpu"
    for link in manifest.links:
        if link.backbone:
            state = safetensors.torch.load_file(folder / link.file, device)
            rank = manifest.settings.lora_rank
            config = peft.LoraConfig(
                r=rank, lora_alpha=rank, target_modules=r"encoder.*(query|key|value|dense)"
            )
            model = peft.get_peft_model(
                transformers.AutoModel.from_pretrained(link.backbone.model, dtype="float32"), config
            )
            peft.set_peft_model_state_dict(model, state)
            tokenizer = transformers.AutoTokenizer.from_pretrained(link.backbone.model)
            prompter = prompts.Prompter(
                lambda texts, special, tokenizer=tokenizer: tokenizer(
                    list(texts), add_special_tokens=special
                )["input_ids"],
                manifest.instruction,
                manifest.settings.max_tokens,
            )
            learners[link.name] = model.to(device).eval(), tokenizer, prompter, state

    @torch.inference_mode()
    def answer(batch: Sequence[Escalation]) -> np.ndarray:
        logs = np.zeros((len(batch), len(manifest.links), len(manifest.labels)))
        for depth, link in enumerate(manifest.links):
            if not link.backbone:
                logs[:, depth] = ensemble.retrieval_logs(
                    [e.candidates for e in batch], manifest.labels
                )
                continue
            model, tokenizer, prompter, state = learners[link.name]
            shown = depth * manifest.settings.recurrent
            earlier = ensemble.earlier_answers(
                logs[:, :shown], manifest.links[:shown], manifest.labels
            )
            built = prompter.build([each.case for each in batch], earlier)
            inputs = tokenizer.pad(
                {"input_ids": [each.tokens for each in built]}, return_tensors="pt"
            )
            states = model(**inputs.to(device)).last_hidden_state
            pooled = torch.stack(
                [
                    own[p.text.start : p.text.stop].sum(0)
                    for own, p in zip(states, built, strict=True)
                ]
            )
            scores = (
                torch.nn.functional.layer_norm(pooled, pooled.shape[1:]) @ state["head.weight"].T
            )
            logs[:, depth] = (scores + state["head.bias"]).log_softmax(1).cpu()
        return ensemble.decide(logs, manifest.links, manifest.settings.decision)

    return lambda asked: np.vstack(
        [answer(asked[i : i + BATCH]) for i in range(0, len(asked), BATCH)]
    )


def memory_with(folder: Path, learners: int, asked: Sequence[Escalation]) -> int:
    """Of a fresh process that serves this many copies of the first learner."""
    manifest = read_manifest(folder)
    first = next(link for link in manifest.links if link.backbone)
    links = [
        first.model_copy(update={"name": f"copy-{n}", "coefficients": [1] * n})
        for n in range(1, learners + 1)
    ]
    with tempfile.TemporaryDirectory() as copy:
        for link in links:
            shutil.copy(folder / first.file, Path(copy, link.file))
        Path(copy, MANIFEST).write_bytes(manifest.model_copy(update={"links": links}).json_bytes())
        Path(copy, "asked").write_bytes(b"\n".join(each.json_bytes() for each in asked))
        return peak_megabytes([sys.executable, "-c", MEMORY, copy])


def run(arguments: Namespace) -> None:
    asked = escalations(Examples.read(arguments.rows.read_bytes()))[: arguments.orders]
    chain, theirs = load_chain(arguments.folder), plain(arguments.folder)

    def ours(orders: Sequence[Escalation]) -> np.ndarray:
        return np.vstack([chain.run(orders[i : i + 128])[1] for i in range(0, len(orders), 128)])

    print_header("Orders", "Ours, a second", "Plain, a second", "Ratio", "Same answer")
    unsure = [each for each in asked if chain.offer.takes(each.candidates, "unsure")]
    for name, orders in [("all", asked), ("unsure", unsure)]:
        rates, choices = [], []
        for serve in (ours, theirs):
            serve(orders[:BATCH])
            start = time.perf_counter()
            choices.append(serve(orders).argmax(1))
            rates.append(len(orders) / (time.perf_counter() - start))
        same = f"{np.mean(choices[0] == choices[1]):.1%}"
        print_row(name, *(f"{rate:.0f}" for rate in rates), f"{rates[0] / rates[1]:.1f}", same)
    one, seven = (memory_with(arguments.folder, count, asked[:64]) for count in (1, 7))
    print(
        f"\nPeak memory: {one} MB with one learner, {seven} MB with seven: {seven / one:.2f} times"
    )
