"""The lab's certificate authority. Its keys are elliptic because RSA keys would slow every start."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID


class Authority:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _subject("gpuhold-lab")
        signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        extensions = [x509.BasicConstraints(ca=True, path_length=0), signs_certificates]
        self.certificate = self._sign(self._name, self._key, extensions)

    def issue(self, user: str, groups: Sequence[str] = (), addresses: Sequence[str] = ()) -> Path:
        """Return one PEM file with a new certificate and its key: a client's, or with addresses a server's."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = [x509.IPAddress(ip_address(address)) for address in addresses]
        extensions = [x509.SubjectAlternativeName([x509.DNSName("localhost"), *names])] if names else []
        path = self._sign(_subject(user, groups), key, extensions)
        path.write_bytes(path.read_bytes() + _private_pem(key))
        return path

    def signing_key(self) -> Path:
        """Return a new key for signing ServiceAccount tokens."""
        path = self._folder / "service-accounts.key"
        path.write_bytes(_private_pem(ec.generate_private_key(ec.SECP256R1())))
        return path

    def _sign(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, extensions: Sequence[x509.ExtensionType]
    ) -> Path:
        now, serial = datetime.now(UTC), x509.random_serial_number()
        builder = (
            x509.CertificateBuilder(self._name, subject, key.public_key(), serial)
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + timedelta(days=365))
            # Python 3.13 verifies strictly and wants both identifiers.
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=True)
        path = self._folder / f"{serial:x}.pem"
        path.write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
        return path


def _subject(user: str, groups: Sequence[str] = ()) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, user)])


def _private_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
