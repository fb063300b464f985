"""A plain aiokafka client that plays the EHR, and workers as real processes."""

import asyncio
import json
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from helpers import PROTOCALL

from protocall.streams.cluster import connect

PATIENCE = 120


def until(condition, pause=lambda: time.sleep(0.05)):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        pause()
    return result


class Ehr:
    def __init__(self, settings, runner, exits):
        self.prefix, self.run = settings.prefix, runner.run
        self.suggestions, self.rejects = [], []

        async def start():
            async with connect(settings):
                pass
            self.producer = AIOKafkaProducer(
                bootstrap_servers=settings.kafka, compression_type="lz4"
            )
            topics = f"{self.prefix}.suggestions", f"{self.prefix}.rejects"
            self.consumer = AIOKafkaConsumer(
                *topics, bootstrap_servers=settings.kafka, auto_offset_reset="earliest"
            )
            for client in (self.producer, self.consumer):
                await client.start()
                exits.callback(lambda client=client: self.run(client.stop()))

        self.run(start())

    def send(self, topic, *values):
        """Under one key, so that they stay in order, on a partition that is not their owner's."""

        async def send():
            encoded = [json.dumps(v).encode() if isinstance(v, dict) else v for v in values]
            await asyncio.gather(
                *[await self.producer.send(f"{self.prefix}.{topic}", v, b"k") for v in encoded]
            )

        self.run(send())

    def poll(self):
        for part, records in self.run(self.consumer.getmany(timeout_ms=50)).items():
            found = self.rejects if part.topic.endswith("rejects") else self.suggestions
            found += [json.loads(record.value) for record in records]

    def until(self, condition):
        return until(condition, self.poll)

    def standing(self):
        return {
            each["order_id"]: each for each in sorted(self.suggestions, key=lambda s: s["revision"])
        }

    def suggestion(self, order_id, revision=1):
        self.until(lambda: self.standing().get(order_id, {}).get("revision", 0) >= revision)
        return self.standing()[order_id]

    def ask(self, name, count, **fields):
        ids = [f"{name}-{number}" for number in range(count)]
        self.send("orders", *({"order_id": order_id, **fields} for order_id in ids))
        return [self.suggestion(order_id) for order_id in ids]


@contextmanager
def ehr_client(settings):
    with asyncio.Runner() as runner, ExitStack() as exits:
        yield Ehr(settings, runner, exits)


class Services:
    """Starts commands in the background, and ends them on the way out."""

    def __init__(self):
        self.logs = {}

    def start(self, *arguments, ready="Worker ready"):
        log = Path(f"service-{len(self.logs)}.log")
        with log.open("w") as file:
            process = subprocess.Popen([*PROTOCALL, *map(str, arguments)], stdout=file, stderr=file)
        self.logs[process] = log
        until(lambda: ready in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        return process

    def text(self):
        return "".join(log.read_text() for log in self.logs.values())

    def close(self):
        for process in self.logs:
            process.kill()
            process.wait()
        print(self.text())


def records(settings, topic):
    async def read():
        async with connect(settings) as cluster:
            return [record async for record in cluster.everything(topic)]

    return asyncio.run(read())
