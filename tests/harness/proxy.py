"""An HTTP proxy for the lab. It notes each tunnel that is asked for, and knows one name."""

import asyncio
import base64
import sys

from harness import paths
from harness.sandbox import GATEWAY, Sandbox
from harness.waiting import wait_for

PORT = 3128
PASSWORD = "proxy-marker-8d1f"
URL = f"http://lab:{PASSWORD}@{GATEWAY}:{PORT}"
# No resolver in the lab knows it, so only the proxy leads there.
OUTSIDE = "muster.outside.test"
LOG = paths.RUN / "proxy.log"


def start(sandbox: Sandbox) -> None:
    sandbox.spawn([f"PYTHONPATH={paths.TESTS}", sys.executable, "-um", "harness.proxy"], LOG)
    wait_for("the proxy", lambda: "listening" in LOG.read_text())


def asked_for() -> set[str]:
    """Every target so far."""
    lines = [line.split() for line in LOG.read_text().splitlines()]
    return {words[1] for words in lines if words[:1] == ["asked"]}


async def _relay(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    try:
        while data := await source.read(1 << 18):
            sink.write(data)
            await sink.drain()
    finally:
        sink.close()


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    head = await reader.readuntil(b"\r\n\r\n")
    method, target = head.decode().split()[:2]
    print("asked", target)
    host, _, port = target.rpartition(":")
    known = base64.b64encode(f"lab:{PASSWORD}".encode()) in head
    if not known or (method, host) != ("CONNECT", OUTSIDE):
        writer.write(b"HTTP/1.1 %d No\r\n\r\n" % (403 if known else 407))
        writer.close()
        return
    far_reader, far_writer = await asyncio.open_connection(GATEWAY, int(port))
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    await asyncio.gather(
        _relay(reader, far_writer), _relay(far_reader, writer), return_exceptions=True
    )


async def _main() -> None:
    server = await asyncio.start_server(_serve, GATEWAY, PORT)
    print("listening")
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_main())
