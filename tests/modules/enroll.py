"""Takes a seat as an agent would, with the user-data on standard input, and then stays silent."""

import http.client
import json
import re
import socket
import ssl
import sys

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

SERVER_NAME = "agent.muster.internal"
FACTS = {
    "hostname": "ip-172-31-0-1",
    "arch": "amd64",
    "os": "debian",
    "osVersion": "13",
    "kernel": "6.12",
    "cpus": 2,
    "memoryBytes": 1 << 30,
    "agentVersion": "0",
}


def main() -> None:
    [token] = re.findall(r"mst1\.[\w.-]+", sys.stdin.read())
    request = x509.CertificateSigningRequestBuilder().subject_name(x509.Name([]))
    csr = request.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
    pem = csr.public_bytes(serialization.Encoding.PEM).decode()
    tls = ssl.create_default_context(cafile=sys.argv[1])
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    connection = http.client.HTTPConnection(SERVER_NAME)
    plain = socket.create_connection(("127.0.0.1", 7543))
    connection.sock = tls.wrap_socket(plain, server_hostname=SERVER_NAME)
    body = json.dumps({"token": token, "csr": pem, "facts": FACTS})
    connection.request("POST", "/agent/v1/enroll", body, {"Content-Type": "application/json"})
    answer = json.load(connection.getresponse())
    print(answer.get("name") or answer["message"])


if __name__ == "__main__":
    main()
