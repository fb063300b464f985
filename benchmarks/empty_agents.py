"""Faust agents that only pass each message on, over the same two hops as a worker."""

import asyncio
import os
import sys

import faust

prefix = os.environ["PROTOCALL_PREFIX"]
app = faust.App(
    f"{prefix}.empty",
    broker=f"kafka://{os.environ['PROTOCALL_KAFKA']}",
    web_enabled=False,
    topic_allow_declare=False,
    topic_disable_leader=True,
    stream_recovery_delay=0,
    consumer_auto_offset_reset="earliest",
    broker_max_poll_records=1024,
    producer_acks=-1,
)


def passing(source: str, target: str) -> None:
    async def agent(stream) -> None:
        async for event in stream.events():
            message = event.message
            await app.producer.send(f"{prefix}.{target}", message.key, message.value, *[None] * 3)

    raw = {"key_serializer": "raw", "value_serializer": "raw"}
    app.agent(app.topic(f"{prefix}.{source}", **raw), name=source)(agent)


async def main() -> None:
    passing("orders", "events")
    passing("events", "suggestions")
    await app.start()
    await app.tables.recovery.completed.wait()
    print("Agents ready", file=sys.stderr, flush=True)
    await asyncio.Event().wait()


asyncio.run(main())
