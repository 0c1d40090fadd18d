"""Certificate authorities, and the certificates they issue."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from standin.runtime import Fatal, write

Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class Pair:
    cert: Path
    key: Path

    @staticmethod
    def at(stem: Path) -> "Pair":
        return Pair(Path(f"{stem}.crt"), Path(f"{stem}.key"))


def new_key() -> Key:
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key: Key) -> str:
    plain = serialization.NoEncryption()
    return key.private_bytes(PEM, serialization.PrivateFormat.TraditionalOpenSSL, plain).decode()


def public_pem(key: Key) -> str:
    spki = serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_key().public_bytes(PEM, spki).decode()


def load_key(path: Path) -> Key:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm) as error:
        raise Fatal(f"{path} is not an unencrypted PEM private key") from error
    if not isinstance(key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey):
        raise Fatal(f"{path} is neither an RSA nor an ECDSA key")
    return key


def both_or_neither(first: Path, second: Path) -> bool:
    """Whether both exist. The real distros silently replace half a pair, which hides the bug."""
    if first.exists() != second.exists():
        raise Fatal(f"half a key pair: only one of {first} and {second} exists")
    return first.exists()


def subject(common_name: str, groups: Iterable[str] = ()) -> x509.Name:
    names = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*names, x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def signing_request(key: Key, name: x509.Name) -> str:
    request = x509.CertificateSigningRequestBuilder().subject_name(name).sign(key, hashes.SHA256())
    return request.public_bytes(PEM).decode()


def _draft(name: x509.Name, key: CertificatePublicKeyTypes) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(
            subject_name=name,
            public_key=key,
            serial_number=x509.random_serial_number(),
        )
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=365))
    )


def _host(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _create_authority(files: Pair, common_name: str) -> None:
    key, name = new_key(), subject(common_name)
    draft = _draft(name, key.public_key()).issuer_name(name)
    draft = draft.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
    write(files.key, key_pem(key), 0o640)
    write(files.cert, draft.sign(key, hashes.SHA256()).public_bytes(PEM).decode(), 0o644)


class Authority:
    def __init__(self, stem: Path, common_name: str) -> None:
        """Loads `stem`.crt and `stem`.key, or creates them if both are absent."""
        self.files = files = Pair.at(stem)
        if not both_or_neither(files.cert, files.key):
            _create_authority(files, common_name)
        self._key = load_key(files.key)
        try:
            [self._cert] = x509.load_pem_x509_certificates(files.cert.read_bytes())
            is_ca = self._cert.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
        except (ValueError, x509.ExtensionNotFound):
            is_ca = False
        if not is_ca:
            raise Fatal(f"{files.cert} must hold exactly one CA certificate")
        if self._cert.public_key() != self._key.public_key():
            raise Fatal(f"{files.key} is not the key of {files.cert}")

    def sign(
        self, name: x509.Name, key: CertificatePublicKeyTypes, hosts: Iterable[str] = ()
    ) -> str:
        """A client certificate, which also serves `hosts` if there are any."""
        draft = _draft(name, key).issuer_name(self._cert.subject)
        usages = [ExtendedKeyUsageOID.CLIENT_AUTH]
        if names := [_host(host) for host in dict.fromkeys(hosts) if host]:
            draft = draft.add_extension(x509.SubjectAlternativeName(names), critical=False)
            usages.append(ExtendedKeyUsageOID.SERVER_AUTH)
        draft = draft.add_extension(x509.ExtendedKeyUsage(usages), critical=False)
        return draft.sign(self._key, hashes.SHA256()).public_bytes(PEM).decode()

    def issue(self, stem: Path, name: x509.Name, hosts: Iterable[str] = ()) -> Pair:
        files, key = Pair.at(stem), new_key()
        write(files.key, key_pem(key), 0o640)
        write(files.cert, self.sign(name, key.public_key(), hosts), 0o644)
        return files
