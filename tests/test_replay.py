import asyncio
import json
from pathlib import Path

import pytest
from helpers import protocall, write_table

from protocall.streams.cluster import administer, connect
from protocall.streams.topics import Topic

pytestmark = pytest.mark.stack


def live_state(settings):
    async def look():
        async with connect(settings) as cluster, administer(settings) as admin:
            return set(await admin.list_topics()), await cluster.ends(cluster.partitions(*Topic))

    return asyncio.run(look())


@pytest.mark.parametrize(
    "options",
    [
        ["--test", "test.csv", "--preset", "default"],
        ["--test", "test.csv", "--method", "iea"],
        ["--auto-precision", "0.6", "--batch", "1"],
        ["--batch", "7"],
    ],
    ids=" ".join,
)
def test_replay_gives_the_same_answers_as_evaluate(live, history, orders, options):
    write_table("history.csv", history if "--test" in options else history[:90])
    write_table("test.csv", [*orders, orders[0]])
    printed = [
        protocall(
            command, "--history", "history.csv", "--json", "--answers", command, *options
        ).stdout
        for command in ("evaluate", "replay")
    ]
    assert printed[0] == printed[1]
    assert Path("evaluate").read_text() == Path("replay").read_text()


def test_recorded_traffic_is_rerun_under_other_settings_without_touching_live_state(
    live, ehr, services, history, orders
):
    protocall("import", write_table("history.csv", history))
    worker = services.start("worker")
    for each in orders[:12]:
        ehr.send("orders", each.model_dump(include={"order_id", "reason", "procedure"}))
        ehr.suggestion(each.order_id)
        ehr.send(
            "confirmations", {"order_id": each.order_id, "protocol": each.protocol, "revision": 1}
        )
        ehr.suggestion(each.order_id, 2)
    worker.terminate()
    worker.wait()
    before = live_state(live)
    done = protocall(
        "replay",
        "--recorded",
        "--method",
        "borda",
        "--json",
        "--answers",
        "answers",
        "--report",
        "r.html",
    )
    assert json.loads(done.stdout)["orders"] == 12
    assert json.loads(done.stdout)["accuracy"] > 0.5
    assert all(
        json.loads(line)["model"].startswith("borda")
        for line in Path("answers").read_text().splitlines()
    )
    assert live_state(live) == before
