"""One encoder's texts a second, on each device that there is."""

import time
from argparse import ArgumentParser, Namespace

import torch

from protocall.deploy import sample
from protocall.domain.views import View
from protocall.models.loading import load_encoder


def options(parser: ArgumentParser) -> None:
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")


def run(arguments: Namespace) -> None:
    texts = [f"{row.reason} {n}" for n, row in enumerate(sample.orders(8000))]
    gpu = [("cuda", "float32"), ("cuda", "bfloat16")] if torch.cuda.is_available() else []
    reference = None
    for device, dtype in [("cpu", "float32"), *gpu]:
        encoder = load_encoder(View(name="v", encoder=arguments.model, dtype=dtype), device)
        encoder.encode(texts[:2000])
        start = time.perf_counter()
        vectors = encoder.encode(texts[2000:])
        rate, start = len(vectors) / (time.perf_counter() - start), time.perf_counter()
        for text in texts[:100]:
            encoder.encode([text])
        reference = vectors if reference is None else reference
        print(
            f"{device} {dtype}: {rate:,.0f} a second, {10 * (time.perf_counter() - start):.1f} ms "
            f"for one, lowest cosine to the CPU's {(vectors * reference).sum(1).min():.5f}"
        )
