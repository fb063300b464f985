"""adaptive-classifier."""

import tempfile
from functools import partial

from adaptive_classifier import AdaptiveClassifier
from timing import MODEL, measure, read_job, report, text


def run(folder: str, **options: object) -> dict:
    # Saving keeps only a few examples of each class, so just the encoder comes from the folder.
    loaded, model = AdaptiveClassifier.load(folder, device="cpu", **options), taught
    model.model, model.use_onnx = loaded.model, loaded.use_onnx

    def predict(orders: list[dict]) -> list[str]:
        # It pads each batch to its longest text, so it is given them in order of length.
        texts = sorted(map(text, orders), key=len)
        answers = dict(zip(texts, model.predict_batch(texts, k=3), strict=True))
        return [answers[text(order)][0][0] for order in orders]

    return measure(job, predict, lambda order: model.add_examples([text(order)], [order["label"]]))


job = read_job()
job["labels"] = job["labels"][:3]
taught = AdaptiveClassifier(MODEL, device="cpu", use_onnx=False)
taught.add_examples(list(map(text, job["history"])), [each["label"] for each in job["history"]])
with tempfile.TemporaryDirectory() as saved:
    taught.save(saved)
    report(
        {
            "torch": partial(run, saved, use_onnx=False),
            "ONNX": partial(run, saved, use_onnx=True, prefer_quantized=False),
            "ONNX int8": partial(run, saved, use_onnx=True),
        }
    )
