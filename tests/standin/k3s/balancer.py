"""An agent's loopback balancer, which learns and remembers every server."""

import asyncio
import json
from pathlib import Path
from urllib.parse import urlsplit

from standin import server
from standin.runtime import write


class Balancer:
    def __init__(self, first_url: str, state: Path, port: int) -> None:
        self._first = urlsplit(first_url).netloc
        self._state = state
        self._learned: list[str] = []
        if state.exists():
            self._learned = json.loads(state.read_text())["ServerAddresses"]
        self.url = f"https://127.0.0.1:{server.listen('127.0.0.1', port, self._relay)}"

    def learn(self, addresses: list[str]) -> None:
        if addresses and addresses != self._learned:
            self._learned = addresses
            write(self._state, json.dumps({"ServerAddresses": addresses}))

    async def _relay(self, reader: server.Reader, writer: server.Writer) -> None:
        for address in [*self._learned, self._first]:
            target = urlsplit(f"//{address}")
            try:
                connecting = asyncio.open_connection(target.hostname, target.port or 443)
                replies, requests = await asyncio.wait_for(connecting, 2)
            except OSError:
                continue
            await asyncio.gather(server.pump(reader, requests), server.pump(replies, writer))
            return
