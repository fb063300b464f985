"""The paper's MIS, written plainly over our default views: one event at a time."""

import tempfile
from collections import Counter
from functools import partial

import faiss
import numpy as np
from sentence_transformers import SentenceTransformer, export_dynamic_quantized_onnx_model
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline
from timing import MODEL, measure, read_job, report

BOTH = "Procedure: {procedure}. Reason for exam: {reason}"
LEXICAL = [{}, {"analyzer": "char_wb", "ngram_range": (3, 5)}]


def run(model: SentenceTransformer) -> dict:
    history, views = job["history"], []
    fields = ["{reason}", "{procedure}"] if history[0]["procedure"] else ["{reason}"]
    for prompt in fields:
        for options in LEXICAL:
            tfidf = make_pipeline(HashingVectorizer(n_features=1024, **options), TfidfTransformer())
            tfidf.fit([prompt.format(**each) for each in history])
            views.append((prompt, lambda texts, tfidf=tfidf: tfidf.transform(texts).toarray()))
    views += [(prompt, model.encode) for prompt in fields + [BOTH] * (len(fields) - 1)]

    def embed(orders: list[dict]) -> list[np.ndarray]:
        return [encode([p.format(**each) for each in orders]).astype("f") for p, encode in views]

    first, labels = embed(history), [each["label"] for each in history]
    weights = [1 / (each[:200] @ each.T).var() for each in first]
    indices = [faiss.IndexFlatIP(each.shape[1]) for each in first]
    for index, vectors in zip(indices, first, strict=True):
        index.add(vectors)

    def learn(order: dict) -> None:
        labels.append(order["label"])
        for index, vector in zip(indices, embed([order]), strict=True):
            index.add(vector)

    def answer(order: dict) -> str:
        scores = Counter()
        for index, weight, vector in zip(indices, weights, embed([order]), strict=True):
            [found], [rows] = index.search(vector, 128)
            scores.update(dict(zip(rows.tolist(), (weight * found).tolist(), strict=True)))
        return labels[scores.most_common(1)[0][0]]

    return measure(job, lambda orders: list(map(answer, orders)), learn)


def in_eight_bits(folder: str) -> dict:
    (plain := SentenceTransformer(MODEL, backend="onnx", model_kwargs={"export": True})).save(
        folder
    )
    export_dynamic_quantized_onnx_model(plain, "avx512_vnni", folder, file_suffix="int8")
    chosen = {"file_name": "onnx/model_int8.onnx"}
    return run(SentenceTransformer(folder, backend="onnx", model_kwargs=chosen))


job = read_job()
job["batch"], job["singles"] = job["batch"][:900], job["singles"][:100]
with tempfile.TemporaryDirectory() as saved:
    report(
        {
            "torch": lambda: run(SentenceTransformer(MODEL, device="cpu")),
            "ONNX int8": partial(in_eight_bits, saved),
        }
    )
