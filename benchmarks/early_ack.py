"""A worker with a planted fault, to show that the checker can fail: it commits before it works."""

import asyncio
import sys

from protocall.cli import main
from protocall.streams.batches import BatchAgents

handle = BatchAgents._handle


async def commit_first(self, messages, stops, handler):
    self._uncommitted |= stops
    await self._commit()
    await asyncio.sleep(0.5)
    await handle(self, messages, stops, handler)


BatchAgents._handle = commit_first
sys.exit(main())
