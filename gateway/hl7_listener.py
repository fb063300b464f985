"""Takes HL7 orders over MLLP, and acknowledges each once Kafka has it."""

import asyncio
import logging
from contextlib import closing, suppress

from protocall.domain.errors import InputError, ServiceError
from protocall.domain.settings import Settings
from protocall.ehr.hl7_messages import Message, read_header, split_file
from protocall.ehr.hl7_orders import UnsupportedError, read_message
from protocall.ehr.hl7_replies import Result, acknowledgements
from protocall.gateway.door import Door, outgoing
from protocall.gateway.mllp import Frames, frame

log = logging.getLogger(__name__)


class Hl7Listener:
    def __init__(self, door: Door, settings: Settings) -> None:
        self._door, self._settings = door, settings

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        sender = writer.get_extra_info("peername")[0]
        with closing(writer), suppress(OSError, asyncio.CancelledError):
            if not self._settings.gateway.admits(sender):
                log.warning("Refused an MLLP connection from %s", sender)
                return
            frames = Frames(reader)
            while (content := await frames.next()) is not None:
                # A frame may hold a batch. Each of its messages is answered.
                for message in list(split_file(content)) or [content]:
                    writer.write(b"".join(map(frame, await self._answer(message, sender))))
                    await writer.drain()

    async def _answer(self, content: bytes, sender: str) -> list[bytes]:
        header = None
        try:
            header = read_header(content)
            if header.part(9).upper() == "ACK":
                return []
            received = read_message(Message(content), self._settings.hl7)
            orders = list(map(outgoing, received.orders))
            confirmations = list(map(outgoing, received.confirmations))
            for messages in (orders, confirmations):
                await self._door.send(messages)
        except (InputError, ServiceError) as error:
            results: dict[type, Result] = {
                UnsupportedError: "unsupported",
                ServiceError: "unavailable",
            }
            log.warning("Refused an HL7 message from %s: %s", sender, error)
            return acknowledgements(header, results.get(type(error), "faulty"), str(error))
        return acknowledgements(header, "accepted")
