"""A small HTTPS server that answers some requests itself and relays the others."""

import asyncio
import json
import ssl
import threading
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

from standin.client import Refused
from standin.pki import Pair
from standin.runtime import Failure, log

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter


@dataclass(frozen=True)
class Request:
    path: str
    headers: dict[str, str]
    body: bytes
    peer_certificate: bytes | None


@dataclass(frozen=True)
class Upstream:
    """Relay the request to this loopback port."""

    port: int
    context: ssl.SSLContext


class Denied(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


Answer = str | dict[str, Any] | Upstream
Handler = Callable[[Request], Answer]


def listen(
    host: str,
    port: int,
    on_connect: Callable[[Reader, Writer], Awaitable[None]],
    context: ssl.SSLContext | None = None,
) -> int:
    """Serves in the background. Returns the port, which is of use when 0 was asked for."""

    async def guarded(reader: Reader, writer: Writer) -> None:
        with closing(writer), suppress(OSError, EOFError):
            await on_connect(reader, writer)

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(guarded, host, port, ssl=context))

    threading.Thread(
        target=loop.run_until_complete, args=[server.serve_forever()], daemon=True
    ).start()
    return int(server.sockets[0].getsockname()[1])


async def pump(source: Reader, sink: Writer) -> None:
    with closing(sink), suppress(OSError):
        while chunk := await source.read(1 << 16):
            sink.write(chunk)
            await sink.drain()


def serve(host: str, port: int, identity: Pair, client_ca: Path | None, handler: Handler) -> int:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity.cert, identity.key)
    if client_ca:
        context.load_verify_locations(client_ca)
        context.verify_mode = ssl.CERT_OPTIONAL
    return listen(host, port, lambda reader, writer: _converse(reader, writer, handler), context)


def _response(status: int, body: str) -> bytes:
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Length: {len(body.encode())}"
    return f"{head}\r\n\r\n{body}".encode()


def _answer(handler: Handler, request: Request) -> bytes | Upstream:
    try:
        answer = handler(request)
    except Denied as denial:
        return _response(denial.status, str(denial))
    except Failure as error:
        # As with the real distros, the cause is only in the log of the node that was asked.
        log("error", f"{request.path}: {error}")
        return _response(500 if isinstance(error, Refused) else 503, "not ready")
    if isinstance(answer, Upstream):
        return answer
    return _response(200, answer if isinstance(answer, str) else json.dumps(answer))


async def _converse(reader: Reader, writer: Writer, handler: Handler) -> None:
    peer = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
    relay: Writer | None = None
    async with asyncio.TaskGroup() as tasks:
        with suppress(OSError, EOFError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                start, *lines = head.decode().strip().split("\r\n")
                fields = (line.partition(":") for line in lines)
                headers = {name.lower(): value.strip() for name, _, value in fields}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                request = Request(start.split()[1], headers, body, peer)
                answer = await asyncio.to_thread(_answer, handler, request)
                if isinstance(answer, bytes):
                    writer.write(answer)
                    if headers.get("connection") == "close":
                        break
                    continue
                if not relay:
                    replies, relay = await asyncio.open_connection(
                        "127.0.0.1", answer.port, ssl=answer.context
                    )
                    tasks.create_task(pump(replies, writer))
                relay.write(head + body)
                if "upgrade" in headers or "transfer-encoding" in headers:
                    await pump(reader, relay)
        if relay:
            relay.close()
