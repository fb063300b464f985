"""A worker's bookkeeping, with no I/O: imports wait in a backlog, and nothing is lost for it."""

from aiokafka import TopicPartition
from helpers import at, taught
from hypothesis import given, settings
from hypothesis import strategies as st

from protocall.domain.precedents import Precedent
from protocall.streams import progress
from protocall.streams.learning import Learning

IDS = ["a", "b", "c"]
records = st.tuples(
    st.sampled_from(IDS), st.sampled_from(["x", "y", None]), st.integers(0, 5), st.booleans()
)


def precedent(order_id, protocol, hour):
    text = f"pain {hour}" if protocol else ""
    return Precedent(order_id=order_id, reason=text, protocol=protocol, confirmed_at=at(hour))


def switch(learning):
    """Pauses where a real switch lets other work run."""
    while learning.to_embed():
        pass
    backlog = learning.start_fork()
    yield
    fork = learning.live.fork()
    yield
    fork.learn(backlog)
    learning.swap(fork, backlog)


@settings(max_examples=300)
@given(st.lists(st.one_of(st.lists(records, max_size=3), st.sampled_from(["switch", "absorb"]))))
def test_any_interleaving_learns_what_one_pass_would(steps):
    learning, plain = Learning(taught([])), taught([])
    list(switching := switch(learning))
    for step in steps:
        if step == "absorb":
            learning.absorb()
        elif step == "switch" and next(switching, "ended"):
            switching = switch(learning)
        elif step != "switch":
            learning.take([(each[0], precedent(*each[:3]).json_bytes(), each[3]) for each in step])
            plain.learn([precedent(*each[:3]) for each in step])
        assert list(map(learning.precedent, IDS)) == list(map(plain.precedent, IDS))
    list(switching)
    list(switch(learning))
    assert (learning.backlog, learning.live.checksum) == ({}, plain.checksum)


def test_a_confirmation_counts_at_once_behind_an_import_that_does_not_yet():
    learning = Learning(taught([]))
    list(switch(learning))
    learning.take([(i, precedent(i, "x", 0).json_bytes(), i != "c") for i in IDS])
    assert [bool(learning.live.precedent(each)) for each in IDS] == [False, False, True]


def test_a_stall_is_lag_that_does_not_move_while_nothing_is_being_retried(monkeypatch):
    def after(seconds, done, retrying=False):
        watched = progress.Progress()
        for now in range(0, seconds, 3):
            monkeypatch.setattr(progress.time, "monotonic", lambda now=now: now)
            watched.note({TopicPartition("t", 0): (done(now), 5000)}, retrying)
        return bool(watched.stall()), bool(watched.unreadiness())

    assert after(200, lambda now: 5000) == after(60, lambda now: 4999) == (False, False)
    assert after(200, lambda now: now) == after(200, lambda now: 0, True) == (False, True)
    assert after(200, lambda now: 4999) == (True, True)
