"""MLLP frames."""

import asyncio
import re

from protocall.ehr.hl7_messages import LARGEST_MESSAGE

START, END = b"\x0b", b"\x1c\r"


def frame(message: bytes) -> bytes:
    return START + message + END


class Frames:
    """Reads frames however packets split or join them, in bounded memory."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader, self._buffer, self._opened = reader, bytearray(), False

    async def next(self) -> bytes | None:
        """None at the end. Of a frame over the limit, only just over the limit is kept."""
        searched = 0
        while (end := self._buffer.find(END[:1], searched)) < 0:
            del self._buffer[LARGEST_MESSAGE + 8 :]
            searched = len(self._buffer)
            if not (received := await self._reader.read(2**18)):
                return None
            self._buffer += received
            # Any web page can make a browser post a frame to a port on this machine.
            if not self._opened and re.match(rb"[A-Z]+ /", self._buffer):
                return None
        self._opened, content = True, bytes(self._buffer[:end])
        del self._buffer[: end + 1]
        return content.lstrip(b"\r\n\0 ").removeprefix(START)
