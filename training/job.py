"""`train`: from examples to a chain's folder."""

from collections.abc import Callable
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list

from protocall.domain.settings import Settings
from protocall.models.chain_format import MANIFEST, Manifest
from protocall.models.pretrained import pick_device
from protocall.training import augmentation, report
from protocall.training.boosting import Boosting
from protocall.training.examples import Examples
from protocall.training.progress import Progress, Run


def train(
    folder: Path, source: str, read: Callable[[], Examples], settings: Settings
) -> Manifest | None:
    """`source` identifies the rows, which are read unless a run is resumed.

    Under torchrun or accelerate, only the main process reads, writes and returns the manifest.
    """
    training, on_cpu = settings.training, pick_device(settings.device).type == "cpu"
    # A processor without these instructions emulates bfloat16, several times slower than float32.
    bf16 = not on_cpu or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    accelerator = Accelerator(cpu=on_cpu, mixed_precision="bf16" if bf16 else "no")
    main = accelerator.is_main_process
    progress, writer = Progress(folder, writes=main), None
    examples = progress.resume(source, training) or (read() if main else None)
    [examples] = broadcast_object_list([examples])
    if main and training.augment_model:
        writer = (
            augmentation.endpoint_writer(
                training.augment_url, training.augment_model, settings.augment_key
            )
            if training.augment_url
            else augmentation.local_writer(training.augment_model, accelerator.device)
        )
    boosting = Boosting(examples, training, progress, accelerator, writer)
    progress.begin(Run(source=source, settings=training, examples=examples))
    manifest = boosting.run()
    if main:
        progress.write("README.md", report.render("card.md", boosting, manifest))
        progress.write("report.html", report.render("report.html", boosting, manifest))
        # Last, because a folder with a manifest is a finished chain.
        progress.write(MANIFEST, manifest.json_bytes())
        progress.end()
    accelerator.end_training()
    return manifest if main else None
