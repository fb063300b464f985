"""Small real chains, trained, reloaded and served."""

import json
import os
import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from helpers import PROTOCALL, ask, protocall, row, taught, write_table

from protocall import FormatError, ModelError
from protocall.commands.examples import with_retrieval
from protocall.deploy import sample
from protocall.domain.catalogue import Catalogue, Entry
from protocall.domain.chain import Escalation, Verdict
from protocall.domain.orders import Case, Order
from protocall.evaluation.chained import Chained
from protocall.models.chain_format import read_manifest
from protocall.models.loading import load_chain
from protocall.training import augmentation

pytestmark = pytest.mark.llm
ENCODER, DECODER = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
QUICK = {"backbones": [ENCODER], "learners": 2, "epochs": 2, "held_out_share": 0.2, "batch": 16}
# Procedure-only retrieval is weak on purpose, so that a chain has something to add.
WEAK = [{"name": "procedure", "encoder": "word", "prompt": "{procedure}"}]
KINDS = [
    "CT head unenhanced",
    "CT chest unenhanced",
    "CT lung screening",
    "CT chest high resolution",
]


def balanced(count, seed):
    rows = sample.orders(150 * count, seed)
    kinds = ([each for each in rows if each.protocol == kind][:count] for kind in KINDS)
    return [
        each.model_copy(update={"patient": None, "confirmed_at": None})
        for mix in zip(*kinds, strict=False)
        for each in mix
    ]


ROWS = balanced(50, seed=0)


def boost(folder, rows=ROWS, **training):
    from protocall.training.job import train

    classifier = taught([], views=WEAK, training=QUICK | training)
    precedents = [classifier.holds.precedent(each) for each in rows]
    return train(
        Path(folder), "test", lambda: with_retrieval(precedents, classifier), classifier.settings
    )


def escalated(rows):
    suggestions = taught(ROWS, views=WEAK).suggest(rows)
    return [
        Escalation(order_id="x", case=r.case, candidates=s.candidates)
        for r, s in zip(rows, suggestions, strict=True)
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    boost(path := tmp_path_factory.mktemp("chain"))
    return path


@pytest.fixture(scope="module")
def chain(folder):
    return load_chain(folder)


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setenv("PROTOCALL_VIEWS", json.dumps(WEAK))
    monkeypatch.setenv("PROTOCALL_TRAINING", json.dumps(QUICK))
    monkeypatch.delenv("PROTOCALL_PRESET", raising=False)
    return write_table("history.csv", ROWS)


def test_a_chain_is_a_folder_of_safetensors_with_a_card_and_a_report_and_no_order_text(folder):
    names = {
        "chain.json",
        "learner-1.safetensors",
        "learner-2.safetensors",
        "README.md",
        "report.html",
    }
    assert {path.name for path in folder.iterdir()} == names
    assert [link.name for link in read_manifest(folder).links] == [
        "retrieval",
        "learner-1",
        "learner-2",
    ]
    assert (folder / "report.html").read_text().count("data:image/svg") == 3
    assert not [path for path in folder.iterdir() if b"lung nodule" in path.read_bytes().lower()]


def test_a_chain_beats_weak_retrieval_on_new_orders(chain):
    rows = balanced(20, seed=1)
    asked = escalated(rows)
    before, after = (
        np.mean(
            [e.candidates[0].protocol == r.protocol for e, r in zip(answers, rows, strict=True)]
        )
        for answers in (asked, chain.verdicts(asked))
    )
    assert after > before + 0.25


def test_a_reloaded_chain_gives_the_same_probabilities_alone_or_in_a_batch(folder, chain):
    asked, again = escalated(ROWS[:24]), load_chain(folder)
    alone = np.vstack([again.run([each])[1] for each in asked])
    assert abs(chain.run(asked)[1] - alone).max() < 1e-5
    assert len(set(chain.run(asked)[2])) > 1, "no order stopped early"


def test_a_learner_reads_the_earlier_answers(chain):
    [asked] = escalated(ROWS[:1])
    other = asked.model_copy(
        update={"candidates": [asked.candidates[-1].model_copy(update={"probability": 0.9})]}
    )
    logs, _, _ = chain.run([asked, other], stop_early=False)
    assert abs(logs[0, 1] - logs[1, 1]).max() > 1e-3


def test_a_learner_that_diverges_stops_the_job_with_the_remedy():
    with pytest.raises(ModelError, match="learning_rate"):
        boost("out", ROWS[:60], learners=1, learning_rate=1e30)


def test_a_damaged_learner_is_refused(folder):
    Path("copy").mkdir()
    for path in folder.iterdir():
        Path("copy", path.name).write_bytes(
            path.read_bytes()[: -4 if path.suffix == ".safetensors" else None]
        )
    with pytest.raises(FormatError, match="damaged"):
        load_chain(Path("copy"))


def test_the_papers_rule_runs_with_a_decoder_and_an_encoder_in_one_chain(monkeypatch):
    from protocall.training.fitting import Fitter

    trained_on, fit = [], Fitter.fit
    monkeypatch.setattr(
        Fitter,
        "fit",
        lambda self, b, train, *r: trained_on.append(train) or fit(self, b, train, *r),
    )
    manifest = boost(
        "out", ROWS[:70], preset="paper", backbones=[DECODER, ENCODER], epochs=1, shots=1
    )
    assert [link.backbone.model for link in manifest.links] == [DECODER, ENCODER]
    tails = [
        {len(prompt.tokens) - prompt.text.stop for prompt in each.prompts} for each in trained_on
    ]
    assert max(map(max, tails)) < 6, "earlier answers were shown in training"
    for verdict in load_chain(Path("out")).verdicts(escalated(ROWS[:6])):
        assert verdict.candidates[0].protocol == verdict.learners[1].protocol
        assert verdict.candidates[0].protocol in KINDS


def test_the_chain_never_overrules_a_new_protocol_or_a_correction_made_since(chain):
    classifier = taught(ROWS, escalate="all")
    pipeline = Chained(classifier, chain.offer, chain.answer)
    order = Order(
        order_id="o", reason="annual lung cancer screening", procedure="CT CHEST WO CONTRAST"
    )
    assert pipeline.suggest([order])[0].source == "chain"
    for protocol in ("brand new", "CT chest high resolution"):
        classifier.learn(row(n, order.reason, protocol, procedure=order.procedure) for n in "ab")
        [suggestion] = pipeline.suggest([order])
        assert (suggestion.source, suggestion.protocol) == ("retrieval", protocol)


def test_the_catalogue_holds_and_the_precision_bound_apply_to_a_verdict():
    entries = [
        Entry(protocol="a", modality="CT"),
        Entry(protocol="b", modality="CT"),
        Entry(protocol="mr", modality="MR"),
        Entry(protocol="gone", retired=True),
    ]
    proven = [
        row(n, f"pain {n}", "a", n, shown={"protocol": "a", "confidence": 0.6}) for n in range(200)
    ]
    classifier = taught(proven, catalogue=Catalogue(entries=entries), auto_precision=0.97)

    def revised(protocol, **fields):
        answer = {"protocol": protocol, "probability": 0.999}
        verdict = Verdict(
            revision=1,
            instead_of="a",
            chain="v",
            candidates=[answer],
            learners=[{"learner": "l", "error": 0, **answer}],
        )
        return classifier.revise([Order(order_id="asked", text="pain", **fields)], [verdict])[0]

    assert revised("gone") is None
    assert revised("mr", modality="CT") is None
    assert "pregnancy" in [hold.rule for hold in revised("b", patient={"pregnant": True}).holds]
    assert ask(classifier, "", text="pain").status == "auto"
    assert revised("a").status == "review"
    classifier.learn(each | {"shown": each["shown"] | {"chain": "chain-v"}} for each in proven)
    assert revised("a").status == "auto"


@contextmanager
def chat_server(asked):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(
                (
                    self.path,
                    self.headers["Authorization"],
                    json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
                )
            )
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                json.dumps(
                    {"choices": [{"message": {"content": f"made up {len(asked)}"}}]}
                ).encode()
            )

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def test_generated_rows_join_training_and_never_the_held_out_rows(monkeypatch):
    from protocall.training.fitting import Fitter

    sizes, asked, fit = [], [], Fitter.fit
    monkeypatch.setattr(
        Fitter,
        "fit",
        lambda s, b, t, h, *r: sizes.append((len(t.labels), len(h.labels))) or fit(s, b, t, h, *r),
    )
    monkeypatch.setenv("PROTOCALL_AUGMENT_KEY", "key")
    with chat_server(asked) as url:
        boost(
            "out",
            ROWS[:90],
            learners=1,
            epochs=1,
            augment_url=url,
            augment_model="writer",
            augment_rows=5,
        )
    assert [(path, key, body["model"]) for path, key, body in asked] == [
        ("/v1/chat/completions", "Bearer key", "writer")
    ] * 5
    boost("plain", ROWS[:90], learners=1, epochs=1)
    assert sizes[0] == (sizes[1][0] + 5, sizes[1][1])


def test_a_local_model_can_write_a_similar_order():
    write = augmentation.local_writer("HuggingFaceTB/SmolLM2-135M-Instruct", "cpu")
    case = augmentation.similar(Case("the patient has left flank pain", "ct abdomen"), write)
    assert case is None or (case.procedure == "ct abdomen" and case.reason)
    assert write("Name one colour.")


def test_training_resumes_after_a_kill_and_gives_the_same_chain(quick, services):
    command = "train", "--history", quick, "--learners", 2
    doomed = services.start(*command, "--out", "resumed", ready="Finished learner-1")
    doomed.kill()
    doomed.wait()
    assert not Path("resumed/chain.json").exists()
    assert (
        "unfinished run with other"
        in protocall(*command, "--out", "resumed", "--seed", 5, ok=False).stderr
    )
    log = protocall(*command, "--out", "resumed").stderr
    assert "Resuming after learner-1" in log
    assert "Finished learner-1" not in log
    protocall(*command, "--out", "whole")
    assert read_manifest(Path("resumed")).links == read_manifest(Path("whole")).links


def test_two_processes_train_the_chain_that_one_does(quick, monkeypatch):
    """With the variables that torchrun sets, and its store, which here listens only on loopback."""
    import torch.distributed

    monkeypatch.setenv("PROTOCALL_TRAINING", json.dumps(QUICK | {"learners": 1, "micro_batch": 5}))
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = torch.distributed.TCPStore(
        "127.0.0.1", port, is_master=True, master_listen_fd=listener.detach()
    )
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
        "OMP_NUM_THREADS": "1",
    }
    command = [*PROTOCALL, "train", "--history", quick, "--out", "two"]
    ranks = [
        subprocess.Popen(
            command, env=os.environ | shared | {"RANK": r, "LOCAL_RANK": r}, stdout=subprocess.PIPE
        )
        for r in "01"
    ]
    printed = [rank.communicate()[0] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0]
    assert [b"Wrote chain" in each for each in printed] == [True, False]
    assert store.num_keys() > 1
    protocall(*command[3:-1], "one")
    one, two = (
        load_chain(Path(name)).run(escalated(ROWS[:60]))[0][:, 1] for name in ("one", "two")
    )
    # Dropout differs between them, so they agree closely and not exactly.
    assert abs(np.exp(one) - np.exp(two)).mean() < 0.02


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS[:20], "at least 50 distinct"),
        ([r.model_copy(update={"protocol": "a"}) for r in ROWS], "at least two protocols"),
    ],
)
def test_too_little_to_learn_from_is_said_before_any_training(rows, message):
    assert (
        message
        in protocall(
            "train", "--history", write_table("h.csv", rows), "--out", "out", ok=False
        ).stderr
    )
    assert not Path("out").exists()


@pytest.mark.stack
def test_replay_with_a_chain_gives_the_same_answers_as_evaluate(live, quick, folder):
    write_table("test.csv", balanced(12, seed=2))
    for command in ("evaluate", "replay"):
        protocall(
            command,
            "--history",
            quick,
            "--test",
            "test.csv",
            "--chain",
            folder,
            "--answers",
            command,
        )
    offline, streamed = (
        [json.loads(line) for line in Path(name).read_text().splitlines()]
        for name in ("evaluate", "replay")
    )
    assert {each["source"] for each in offline} == {"chain", "retrieval"}
    for one, other in zip(offline, streamed, strict=True):
        assert [one[k] for k in ("source", "protocol", "revision")] == [
            other[k] for k in ("source", "protocol", "revision")
        ]
        assert one["confidence"] == pytest.approx(other["confidence"], abs=2e-4)


@pytest.mark.stack
def test_a_chain_trained_from_the_topic_is_promoted_revises_an_order_and_is_rolled_back(
    live, quick, ehr, services
):
    order = {
        "reason": "lung cancer screening, 30 pack years, yearly",
        "procedure": "CT CHEST WO CONTRAST",
    }
    protocall("import", quick)
    services.start("worker", "--escalate", "all")
    agent = services.start("chain", ready="Chain agent ready")
    protocall("train", "--out", "chain")
    assert "Promoted chain" in protocall("promote", "chain", "--escalate", "all").stdout
    assert "Not promoted" in protocall("promote", "chain", "--escalate", "all", ok=False).stderr

    ehr.send("orders", {"order_id": "A", **order})
    revised = ehr.suggestion("A", 2)
    assert [each["source"] for each in ehr.suggestions] == ["retrieval", "chain"]
    assert revised["protocol"] == "CT lung screening"
    assert revised["confidence"] > ehr.suggestions[0]["confidence"]
    assert [each["learner"] for each in revised["learners"]][:2] == ["retrieval", "learner-1"]

    agent.terminate()
    assert agent.wait() == 0
    assert [each["source"] for each in ehr.ask("down", 2, **order)] == ["retrieval"] * 2
    ehr.send(
        "confirmations",
        {"order_id": "down-0", "protocol": "CT chest unenhanced", "exception": True},
    )
    ehr.suggestion("down-0", 2)
    services.start("chain", ready="Chain agent ready")
    assert ehr.suggestion("down-1", 2)["source"] == "chain"
    assert ehr.standing()["down-0"]["status"] == "confirmed"

    assert "No chain is live" in protocall("rollback").stdout
    assert "chain was trained on it. Train" in protocall("forget", ROWS[0].order_id).stdout
    assert "No chain that" in protocall("forget", "A").stdout
    ehr.until(lambda: "Serving no chain" in services.text())
    assert "nothing to roll back" in protocall("rollback", ok=False).stderr
