"""An agent's loopback balancer, which learns and remembers every server."""

import asyncio
import json
import socket
from pathlib import Path
from urllib.parse import urlsplit

from standin import server
from standin.runtime import write


def give_up_when_dead(upstream: socket.socket) -> None:
    """k3s closes the connections to a server that has gone, or watches would hang on them."""
    upstream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 2)
    upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 2)
    upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 8000)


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
            give_up_when_dead(requests.get_extra_info("socket"))
            await asyncio.gather(server.pump(reader, requests), server.pump(replies, writer))
            return
