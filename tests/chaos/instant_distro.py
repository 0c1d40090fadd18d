"""A k0s or k3s, by its file's name, that is ready at once and answers only what the agent asks.

It founds whenever the real one would, and writes each start into a journal. It runs on a node.
"""

import json
import os
import socket
import ssl
import sys
import threading
import time

VERSIONS = {"k0s": "v1.34.3+k0s.0", "k3s": "k3s version v1.34.3+k3s1"}
JOURNAL = "/srv/distro-journal"
KEY = "/run/distro/key.pem"
CERTIFICATE = "/run/distro/certificate.pem"
API_PORT = 6443


def read(path: str) -> str:
    with open(path) as file:
        return file.read()


def write(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(f"{path}.distro-new", "w") as file:
        file.write(text)
    os.rename(f"{path}.distro-new", path)


def enter(datastore: str, joins: bool) -> None:
    way = "resumed" if os.path.exists(datastore) else "joined" if joins else "founded"
    with open(JOURNAL, "a") as journal:
        journal.write(f"{way}\n")
    write(datastore, "")


def certify(address: str, authority: str = "") -> None:
    """By the CA whose files have this stem, or else by itself."""
    os.makedirs(os.path.dirname(KEY), exist_ok=True)
    key = ["-newkey=ec", "-pkeyopt=ec_paramgen_curve:P-256", "-nodes", f"-keyout={KEY}"]
    names = ["-subj=/CN=node", f"-addext=subjectAltName=IP:127.0.0.1,IP:{address}"]
    signer = [f"-CA={authority}.crt", f"-CAkey={authority}.key"] if authority else []
    rest = ["-addext=basicConstraints=CA:false", "-quiet", f"-out={CERTIFICATE}"]
    command = ["openssl", "req", "-x509", *key, *names, *signer, *rest]
    if os.spawnvp(os.P_WAIT, "openssl", command):
        sys.exit("cannot make a certificate")


def write_kubeconfig(path: str, server: str) -> None:
    user = {"client-certificate": CERTIFICATE, "client-key": KEY}
    config = {"clusters": [{"cluster": {"server": server}}], "users": [{"user": user}]}
    write(path, json.dumps(config))


def answer(path: str, authority: str) -> object:
    if path == "/authority":
        return {ending: read(authority + ending) for ending in (".crt", ".key")}
    # Rounded up, or it could seem to be from before this process.
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 1))
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": now}
    return {"status": {"conditions": [ready]}} if path.startswith("/api/v1/nodes/") else {}


def converse(plain: socket.socket, context: ssl.SSLContext, authority: str) -> None:
    try:
        with context.wrap_socket(plain, server_side=True) as peer, peer.makefile("rb") as lines:
            while request := lines.readline().split():
                length = 0
                while header := lines.readline().strip().lower():
                    if header.startswith(b"content-length:"):
                        length = int(header.partition(b":")[2])
                lines.read(length)
                body = json.dumps(answer(request[1].decode(), authority))
                is_absent = request[0] == b"GET" and b"/configmaps/" in request[1]
                status = "404 Not Found" if is_absent else "200 OK"
                head = f"HTTP/1.1 {status}\r\ncontent-length: {len(body)}\r\n\r\n"
                peer.sendall((head + body).encode())
    except OSError:
        pass  # its agent has been killed


def serve(address: str, authority: str, kubeconfig: str) -> None:
    certify(address, authority)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(CERTIFICATE, KEY)
    with socket.create_server(("", API_PORT)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        write_kubeconfig(kubeconfig, f"https://127.0.0.1:{API_PORT}")
        while True:
            arguments = (listener.accept()[0], context, authority)
            threading.Thread(target=converse, args=arguments).start()


def fetch_authority(server: str, authority: str) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    host = server.removeprefix("https://").partition(":")[0]
    with context.wrap_socket(socket.create_connection((host, API_PORT))) as peer:
        peer.sendall(b"GET /authority HTTP/1.1\r\n\r\n")
        for ending, pem in json.loads(peer.recv(1 << 14).partition(b"\r\n\r\n")[2]).items():
            write(authority + ending, pem)


def k0s_controller() -> None:
    enter("/var/lib/k0s/etcd/member/snap/db", joins="--token-file" in " ".join(sys.argv))
    address = json.loads(read("/etc/k0s/k0s.yaml"))["spec"]["api"]["address"]
    serve(address, "/var/lib/k0s/pki/ca", "/var/lib/k0s/pki/admin.conf")


def k0s_worker() -> None:
    import binascii
    import zlib

    enter("/var/lib/k0s/kubelet/state", joins=True)
    token = json.loads(zlib.decompress(binascii.a2b_base64(read("/etc/k0s/k0stoken")), 31))
    certify("127.0.0.1")
    write_kubeconfig("/var/lib/k0s/kubelet.conf", token["clusters"][0]["cluster"]["server"])
    threading.Event().wait()


def k3s_server() -> None:
    config, data = json.loads(read("/etc/rancher/k3s/config.yaml")), "/var/lib/rancher/k3s/server"
    enter(f"{data}/db/etcd/member/wal/0.wal", joins="server" in config)
    if not os.path.exists(f"{data}/tls/server-ca.key"):
        fetch_authority(config["server"], f"{data}/tls/server-ca")
    serve(config["node-ip"], f"{data}/tls/server-ca", f"{data}/cred/admin.kubeconfig")


if __name__ == "__main__":
    if "version" in sys.argv[1]:
        print(VERSIONS[os.path.basename(sys.argv[0])])
    else:
        {"controller": k0s_controller, "worker": k0s_worker, "server": k3s_server}[sys.argv[1]]()
