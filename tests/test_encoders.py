"""One contract, for every encoder."""

import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from helpers import ask, taught
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from protocall import Classifier, ModelError, View
from protocall.domain.views import PRESETS
from protocall.indexing.transform import folded
from protocall.models.encoder import unit
from protocall.models.lexical import LexicalEncoder
from protocall.models.loading import load_encoder
from protocall.models.sparse import Sparse

ENCODER, DECODER = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
TEXTS = ["flank pain", "r/o PE", "cirrhosis; h/o HCV, s/p TACE x4", "é 肝 🙂", "???", "flank ache"]
each_encoder = pytest.mark.parametrize(
    "name",
    [
        "word",
        "char",
        "minilm",
        *(pytest.param(n, marks=pytest.mark.llm) for n in (ENCODER, DECODER)),
    ],
)


def encode(name, texts, quantise=False, **options):
    encoder = load_encoder(View(name="v", encoder=name, **options), "cpu", quantise)
    vectors = encoder.encode(texts)
    assert vectors.shape == (len(texts), encoder.dimension)
    return unit(folded(vectors, 2**14) if isinstance(vectors, Sparse) else vectors)


@each_encoder
@pytest.mark.parametrize("quantise", [False, True])
def test_a_vector_is_the_same_whatever_else_is_in_the_batch(name, quantise):
    together = encode(name, TEXTS, quantise)
    assert together.any(1).all()
    alone = np.vstack([encode(name, [text], quantise) for text in TEXTS])
    assert abs(together - alone).max() <= (1e-5 if "/" in name else 0)
    assert len(encode(name, [])) == 0


@each_encoder
def test_text_longer_than_the_window_counts_to_its_end(name):
    start = "patient seen in clinic today. " * 300
    first, second, third = encode(
        name, [start + end * 20 for end in ("kidney stone ", "renal stone ", "brain tumour ")]
    )
    assert np.linalg.norm(first - third) > np.linalg.norm(first - second) > 1e-4


def test_eight_bits_keep_a_vectors_direction():
    assert (encode("minilm", TEXTS) * encode("minilm", TEXTS, quantise=True)).sum(1).min() > 0.98


@given(st.lists(st.text("ab1é -.,", max_size=30), max_size=4))
def test_hashed_terms_are_those_that_scikit_learn_counts(texts):
    texts = [f"{text} end" for text in texts]
    words = [re.sub(r"\W+", " ", text) for text in texts]
    for name, options in [
        ("word", {"token_pattern": r"\S+"}),
        ("char", {"analyzer": "char_wb", "ngram_range": (3, 5)}),
    ]:
        terms, ours = (
            CountVectorizer(**options).build_analyzer(),
            LexicalEncoder(name).encode(texts),
        )
        for place, text in enumerate(words):
            expected = sorted(1 + np.log(list(Counter(terms(text)).values())))
            assert sorted(ours[place : place + 1].values) == pytest.approx(expected)


def test_shorthand_with_a_slash_is_its_own_word():
    with_, without, spelt = encode("word", ["ct w/ contrast", "ct w/o contrast", "CT WO CONTRAST"])
    assert with_ @ without < 0.7
    assert without @ spelt == pytest.approx(1)


@pytest.mark.llm
def test_onnx_and_transformers_agree_on_minilm():
    assert abs(encode("minilm", TEXTS) - encode(ENCODER, TEXTS)).max() < 1e-4


@pytest.mark.llm
def test_a_decoder_is_pooled_at_its_last_token_and_loads_from_a_folder(tmp_path):
    import transformers

    model, tokenizer = (
        kind.from_pretrained(DECODER)
        for kind in (transformers.AutoModel, transformers.AutoTokenizer)
    )
    last = (
        model(**tokenizer(TEXTS[2], return_tensors="pt")).last_hidden_state[0, -1].detach().numpy()
    )
    for each in (model, tokenizer):
        each.save_pretrained(tmp_path / "model")
    assert encode(str(tmp_path / "model"), TEXTS)[2] == pytest.approx(
        last / np.linalg.norm(last), abs=1e-5
    )


@pytest.mark.llm
@pytest.mark.parametrize("name", [ENCODER, DECODER])
def test_padding_changes_no_vector(name, monkeypatch):
    unpadded = encode(name, TEXTS)
    monkeypatch.setattr(load_encoder(View(name="v", encoder=name), "cpu"), "pad_to", 16)
    assert abs(encode(name, TEXTS) - unpadded).max() < 1e-5


@pytest.mark.llm
@pytest.mark.parametrize("method", ["mis", "iea"])
def test_the_papers_prompts_work_through_an_encoder_and_a_decoder_at_once(method, history):
    paper = PRESETS["paper"]
    assert [view.encoder.split("/")[1] for view in paper[::2]] == [
        "biogpt",
        "gatortron-base",
        "BioMistral-7B",
    ]
    small = [
        view.model_copy(update={"encoder": DECODER if "gpt" in view.name else ENCODER})
        for view in paper[:4]
    ]
    classifier = taught(history[:60], views=small, method=method)
    assert len(classifier.parameters.transforms) == 4
    suggestion = ask(classifier, "fall, rule out bleed", procedure="CT HEAD WO CONTRAST")
    assert suggestion.protocol == "CT head unenhanced"


def test_an_empty_folder_is_a_clear_error(tmp_path):
    with pytest.raises(ModelError, match="has no tokenizer"):
        Classifier(views=[View(name="v", encoder=str(tmp_path), runtime="onnx")])


def test_the_default_views_need_no_torch_and_other_encoders_say_how_to_get_it():
    program = f"""
import sys
class NoTorch:
    def find_spec(self, name, *_):
        if name == "torch": raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, NoTorch())
from protocall import Classifier
classifier = Classifier()
classifier.learn([dict(order_id="1", text="flank pain", label="stone")])
print(classifier.suggest([dict(order_id="2", text="flank pain")])[0].protocol)
Classifier(views=[dict(name="v", encoder="{ENCODER}")])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "stone\n"
    assert "needs torch, from the extra `llm`" in done.stderr
