"""SetFit: a short contrastive fine-tuning, then inference."""

import tempfile
from functools import partial

import torch
from datasets import Dataset
from sentence_transformers import SentenceTransformer, export_dynamic_quantized_onnx_model
from setfit import SetFitModel, Trainer, TrainingArguments
from timing import MODEL, measure, read_job, report, text

STEPS = 100


def run(folder: str, backend: str, **model_options: object) -> dict:
    if "file_name" in model_options:
        plain = SentenceTransformer(folder, backend=backend)
        export_dynamic_quantized_onnx_model(plain, "avx512_vnni", folder, file_suffix="int8")
    model.model_body = SentenceTransformer(
        folder, device="cpu", backend=backend, model_kwargs=model_options
    )
    return measure(job, lambda orders: list(model.predict(list(map(text, orders)))))


job = read_job()
texts, labels = list(map(text, job["history"])), [each["label"] for each in job["history"]]
model = SetFitModel.from_pretrained(MODEL, head_params={"C": 30, "max_iter": 1000}, device="cpu")
with tempfile.TemporaryDirectory() as saved:
    arguments = TrainingArguments(
        output_dir=saved, max_steps=STEPS, num_iterations=1, save_strategy="no", report_to="none"
    )
    rows = Dataset.from_dict({"text": texts, "label": labels})
    Trainer(model=model, args=arguments, train_dataset=rows).train()
    model.model_body.save(saved)
    report(
        {
            "torch": partial(run, saved, "torch"),
            "bfloat16": partial(run, saved, "torch", torch_dtype=torch.bfloat16),
            "ONNX": partial(run, saved, "onnx"),
            "ONNX int8": partial(run, saved, "onnx", file_name="onnx/model_int8.onnx"),
        }
    )
