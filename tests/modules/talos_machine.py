"""Stands in for a Talos control plane: `talos_machine.py CONFIG ADDRESS ANSWER...`.

Its certificates come from the config's CAs and have only the config's names, so that the real
talosctl and the coordinator judge what muster wrote there. It takes every call to its Talos API for
a bootstrap, gives the answers in turn, and prints each.
"""

import base64
import contextlib
import ipaddress
import re
import socket
import ssl
import sys
import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

PREFACE_LENGTH = 24
DATA, HEADERS, SETTINGS = 0, 1, 4
END_STREAM = ACK = 1
END_HEADERS = 4
STATUSES = {"OK": "0", "AlreadyExists": "6", "FailedPrecondition": "9"}


def alternative_name(name: str) -> x509.GeneralName:
    with contextlib.suppress(ValueError):
        return x509.IPAddress(ipaddress.ip_address(name))
    return x509.DNSName(name)


def tls(ca: dict[str, str], names: list[str], file: Path) -> ssl.SSLContext:
    issuer = x509.load_pem_x509_certificate(base64.b64decode(ca["crt"]))
    der = base64.b64decode(re.sub(b"-----.*?-----", b"", base64.b64decode(ca["key"])))
    signer = serialization.load_der_private_key(der, None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey)
    key, now, day = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), timedelta(days=1)
    subject = x509.Name.from_rfc4514_string("CN=machine")
    leaf = (
        x509.CertificateBuilder(issuer.subject, subject, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName(map(alternative_name, names)), critical=False)
        .sign(signer, hashes.SHA256() if isinstance(signer, ec.EllipticCurvePrivateKey) else None)
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    file.write_bytes(leaf.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    context.load_verify_locations(cadata=issuer.public_bytes(pem).decode())
    return context


def serve(
    at: tuple[str, int], context: ssl.SSLContext, talk: Callable[[ssl.SSLSocket], None]
) -> None:
    def welcome(stream: socket.socket) -> None:
        # The coordinator hangs up as soon as it sees that the port is open.
        with contextlib.suppress(OSError), context.wrap_socket(stream, server_side=True) as secured:
            talk(secured)

    with socket.create_server(at) as listener:
        while True:
            threading.Thread(target=welcome, args=[listener.accept()[0]]).start()


def refuse_anonymous(stream: ssl.SSLSocket) -> None:
    stream.recv(4096)
    stream.sendall(b"HTTP/1.1 401 Unauthorized\r\n\r\n")


def frame(kind: int, flags: int, stream_id: bytes, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream_id + payload


def header(name: str, value: str) -> bytes:
    return bytes([0, len(name), *name.encode(), len(value), *value.encode()])


def answer_grpc(stream: ssl.SSLSocket, decide: Callable[[], str]) -> None:
    incoming = stream.makefile("rb")
    incoming.read(PREFACE_LENGTH)
    stream.sendall(frame(SETTINGS, 0, bytes(4)))
    while head := incoming.read(9):
        incoming.read(int.from_bytes(head[:3]))
        kind, flags, stream_id = head[3], head[4], head[5:]
        if kind == SETTINGS and not flags & ACK:
            stream.sendall(frame(SETTINGS, ACK, bytes(4)))
        elif kind == DATA and flags & END_STREAM:
            opening = header(":status", "200") + header("content-type", "application/grpc")
            closing = header("grpc-status", STATUSES[decide()])
            stream.sendall(
                frame(HEADERS, END_HEADERS, stream_id, opening)
                + frame(DATA, 0, stream_id, bytes(5))
                + frame(HEADERS, END_HEADERS | END_STREAM, stream_id, closing)
            )


def main(file: Path, address: str, answers: list[str]) -> None:
    config = next(yaml.safe_load_all(file.read_text()))
    machine, cluster = config["machine"], config["cluster"]
    apid = tls(machine["ca"], machine["certSANs"], file.with_name("apid.pem"))
    apid.verify_mode = ssl.CERT_REQUIRED
    apid.set_alpn_protocols(["h2"])
    api_names = ["kubernetes", *cluster["apiServer"]["certSANs"]]
    api = tls(cluster["ca"], api_names, file.with_name("api.pem"))

    def bootstrap() -> str:
        print(answer := answers.pop(0), flush=True)
        if not answers:
            threading.Thread(target=serve, args=[(address, 6443), api, refuse_anonymous]).start()
        return answer

    serve((address, 50000), apid, lambda stream: answer_grpc(stream, bootstrap))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
