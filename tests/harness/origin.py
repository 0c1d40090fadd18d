"""A Helm repository and an image registry inside the lab: folders behind a small web server."""

import base64
import gzip
import hashlib
import io
import json
import ssl
import sys
import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import BinaryIO

from harness import images, paths, servers
from harness.commands import run
from harness.sandbox import GATEWAY, Sandbox

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"


class Origin:
    """With a `login` of `user:password`, it asks for that and speaks TLS."""

    def __init__(self, sandbox: Sandbox, port: int, login: str = "") -> None:
        self.host = f"{GATEWAY}:{port}"
        self.url = f"{'https' if login else 'http'}://{self.host}"
        home = paths.RUN / f"origin-{port}"
        self._folder = home / "files"
        self._folder.mkdir(parents=True)
        self._charts: dict[str, list[dict[str, object]]] = {}
        self.certificate, self.log = home / "cert.pem", home / "log"
        if login:
            key = ["-newkey=ec", "-pkeyopt=ec_paramgen_curve:P-256", "-nodes"]
            names = ["-subj=/CN=origin", f"-addext=subjectAltName=IP:{GATEWAY}"]
            files = [f"-keyout={home}/key.pem", f"-out={self.certificate}"]
            run(["openssl", "req", "-x509", *key, *names, *files])
        servers.start(sandbox, __name__, [home, str(port), login], self.log)

    def put(self, path: str, content: bytes) -> None:
        (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self._folder / path).write_bytes(content)

    def add_chart(self, name: str, version: str, template: str) -> None:
        about: dict[str, object] = {"apiVersion": "v2", "name": name, "version": version}
        files = {"Chart.yaml": json.dumps(about), "templates/all.yaml": template}
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for path, text in files.items():
                entry = tarfile.TarInfo(f"{name}/{path}")
                entry.size = len(text.encode())
                archive.addfile(entry, io.BytesIO(text.encode()))
        self.put(f"{name}-{version}.tgz", packed.getvalue())
        self._charts.setdefault(name, []).append(about | {"urls": [f"{name}-{version}.tgz"]})
        self.put("index.yaml", json.dumps({"apiVersion": "v1", "entries": self._charts}).encode())

    def add_image(self, repository: str, tag: str) -> None:
        """The lab's busybox with a label of its own, so that no node has this image already."""

        def blob(kind: str, content: bytes, folder: str = "blobs") -> dict[str, object]:
            digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
            self.put(f"v2/{repository}/{folder}/{digest}", content)
            media_type = f"application/vnd.oci.image.{kind}"
            return {"mediaType": media_type, "digest": digest, "size": len(content)}

        with tarfile.open(fileobj=io.BytesIO(images.bundle())) as archive:
            parts = {m.name: file.read() for m in archive if (file := archive.extractfile(m))}
        config = json.loads(parts["config.json"])
        config["config"]["Labels"] = {"repository": repository}
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": blob("config.v1+json", json.dumps(config).encode()),
            "layers": [blob("layer.v1.tar+gzip", gzip.compress(parts["l"], 1))],
        }
        blob("manifest.v1+json", json.dumps(manifest).encode(), "manifests")
        self.put(f"v2/{repository}/manifests/{tag}", json.dumps(manifest).encode())


def serve(home: Path, port: int, login: str) -> None:
    expected = f"Basic {base64.b64encode(login.encode()).decode()}"

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self) -> io.BytesIO | BinaryIO | None:
            if not login or self.headers.get("Authorization") == expected:
                return super().send_head()
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="lab"')
            self.end_headers()
            return None

        def guess_type(self, path: object) -> str:
            return MANIFEST_TYPE if "/manifests/" in str(path) else "application/octet-stream"

    server = ThreadingHTTPServer((GATEWAY, port), partial(Handler, directory=str(home / "files")))
    if login:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(home / "cert.pem", home / "key.pem")
        server.socket = context.wrap_socket(server.socket, server_side=True)
    servers.run(server)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
