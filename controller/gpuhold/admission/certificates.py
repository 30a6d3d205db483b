"""The webhooks' certificate and the authorities that the API server is to trust. No I/O; time is an argument."""

import ipaddress
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=365)
RENEW_BEFORE = timedelta(days=120)
# Former authorities stay trusted this long after a renewal, for replicas that have yet to hear of it.
OVERLAP = timedelta(hours=1)
# One API server's clock may be behind another's.
_BACKDATING = timedelta(hours=1)


class Identity(NamedTuple):
    """All in PEM. `bundle` has the certificate's authority first, then any former ones."""

    certificate: bytes = b""
    key: bytes = b""
    bundle: bytes = b""

    def serves(self, hosts: Collection[str], moment: datetime) -> bool:
        """Whether it is whole, for these hosts, and valid at that time."""
        try:
            certificate = x509.load_pem_x509_certificate(self.certificate)
            certificate.verify_directly_issued_by(x509.load_pem_x509_certificates(self.bundle)[0])
            named = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            return (
                load_pem_private_key(self.key, None).public_key() == certificate.public_key()
                and all(_alternative_name(host) in list(named) for host in hosts)
                and certificate.not_valid_before_utc <= moment < certificate.not_valid_after_utc
            )
        except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm, x509.ExtensionNotFound):
            return False


def kept_current(stored: Identity, hosts: Collection[str], in_use: Iterable[bytes], now: datetime) -> Identity:
    """What the Secret should hold. `in_use` are the bundles that the API server has now."""
    # One that was issued by a clock far ahead is not valid yet.
    if not (stored.serves(hosts, now) and stored.serves(hosts, now + RENEW_BEFORE)):
        fresh = issue(hosts, now)
        trusted = (each for bundle in (fresh.bundle, stored.bundle, *in_use) for each in _authorities(bundle))
        return fresh._replace(bundle=_pem(each for each in dict.fromkeys(trusted) if now < each.not_valid_after_utc))
    current, *former = _authorities(stored.bundle)
    if former and now > current.not_valid_before_utc + _BACKDATING + OVERLAP:
        return stored._replace(bundle=_pem([current]))
    return stored


def issue(hosts: Collection[str], now: datetime) -> Identity:
    """A new authority signs one certificate. Its key is then dropped, so there is none to steal."""
    signer, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    issuer = _name(f"gpu-binder authority {x509.random_serial_number():x}"[:40])

    def draft(subject: x509.Name, owner: ec.EllipticCurvePrivateKey, *, signs: bool) -> x509.CertificateBuilder:
        usage = x509.KeyUsage(not signs, False, False, False, False, signs, False, False, False)
        return (
            x509.CertificateBuilder(
                issuer, subject, owner.public_key(), x509.random_serial_number(), now - _BACKDATING, now + LIFETIME
            )
            .add_extension(x509.BasicConstraints(ca=signs, path_length=0 if signs else None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(owner.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        )

    authority = draft(issuer, signer, signs=True).sign(signer, hashes.SHA256())
    certificate = (
        draft(_name("gpu-binder"), key, signs=False)
        .add_extension(x509.SubjectAlternativeName([_alternative_name(host) for host in sorted(hosts)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(signer, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return Identity(_pem([certificate]), private, _pem([authority]))


def _authorities(bundle: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(bundle)
    except ValueError:
        return []


def _pem(certificates: Iterable[x509.Certificate]) -> bytes:
    return b"".join(each.public_bytes(Encoding.PEM) for each in certificates)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
