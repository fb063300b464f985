import json
import zipfile
from pathlib import Path

import pytest
from helpers import METHODS, ask, row, taught

from protocall import Classifier, FormatError
from protocall.deploy import sample
from protocall.indexing import snapshot
from protocall.models.cache import MemoryCache
from protocall.models.neural import NeuralEncoder

FILE = Path("saved/snapshot.zip")


@pytest.mark.parametrize("method", METHODS)
def test_a_loaded_snapshot_answers_and_learns_as_the_original(method, history, orders):
    options = {"catalogue": sample.catalogue(), "auto_precision": 0.8, "iea_dimensions": 32}
    original = taught(history[:280], method=method, preset="default", **options)
    original.suggest(orders[:1])
    original.learn(history[280:290])
    original.save("saved")
    loaded = Classifier.load("saved")
    for each in (original, loaded):
        each.learn(history[290:])
    assert loaded.suggest(orders) == original.suggest(orders)


def test_an_empty_classifier_can_be_saved():
    Classifier().save("saved")
    assert ask(Classifier.load("saved"), "pain").status == "abstain"


def test_loading_embeds_no_precedent_again(history, monkeypatch):
    taught(history, preset="default").save("saved")
    monkeypatch.delattr(NeuralEncoder, "encode")
    monkeypatch.delattr(MemoryCache, "get")
    assert len(Classifier.load("saved")) == len(history)


def test_a_snapshot_is_private_holds_no_pickle_and_no_forgotten_text():
    classifier = taught(
        [row(1, "forgotten words", "a"), row(2, "kept words", "b")], preset="default"
    )
    classifier.suggest([row(3, "x", "a")])
    classifier.forget(["1"])
    classifier.save("saved")
    assert FILE.stat().st_mode & 0o077 == 0
    assert b"kept words" in FILE.read_bytes()
    assert b"forgotten words" not in FILE.read_bytes()
    with zipfile.ZipFile(FILE) as archive:
        assert {Path(name).suffix for name in archive.namelist()} == {
            ".json",
            ".jsonl",
            "",
        }


def test_a_failed_save_leaves_the_last_snapshot_whole(monkeypatch):
    classifier = taught([row(1, "pain", "a")])
    classifier.save("saved")
    classifier.learn([row(2, "cough", "b")])

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(snapshot.Precedent, "json_bytes", full)
    with pytest.raises(OSError, match="No space"):
        classifier.save("saved")
    assert list(FILE.parent.iterdir()) == [FILE]
    assert len(Classifier.load("saved")) == 1


@pytest.mark.parametrize("damage", [lambda b: b[:200], lambda b: b.replace(b"pain", b"gain")])
def test_a_damaged_snapshot_is_refused(damage):
    taught([row(1, "pain", "a")]).save("saved")
    FILE.write_bytes(damage(FILE.read_bytes()))
    with pytest.raises(FormatError, match="damaged"):
        Classifier.load("saved")


def test_a_snapshot_from_a_later_release_is_refused():
    FILE.parent.mkdir()
    with zipfile.ZipFile(FILE, "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format": 2}))
    with pytest.raises(FormatError, match="later release"):
        Classifier.load("saved")


def test_a_folder_that_is_no_snapshot_is_named():
    with pytest.raises(FormatError, match="nowhere is not a snapshot"):
        Classifier.load("nowhere")
