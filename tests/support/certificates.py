"""Certificates of every make, sound and unsound, and servers that present them."""

import ssl
import tempfile
import time
from datetime import UTC, datetime
from ipaddress import ip_address
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from cardwatch.times import DAY

PEM = serialization.Encoding.PEM
LOOPBACK = x509.IPAddress(ip_address("127.0.0.1"))


class Issued(NamedTuple):
    certificate: x509.Certificate
    key: object

    @property
    def pem(self):
        return self.certificate.public_bytes(PEM)


def issue(name, by=None, *, names=(), ca=False, since=-80 * DAY, until=80 * DAY, key=None, extensions=()):
    """Signed by itself unless `by` is given. The times are in seconds from now."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    signer, now = by.key if by else key, int(time.time())
    builder = x509.CertificateBuilder(
        by.certificate.subject if by else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        *(datetime.fromtimestamp(now + each, UTC).replace(tzinfo=None) for each in (since, until)),
    )
    builder = builder.add_extension(x509.BasicConstraints(ca, None), critical=True)
    builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    builder = builder.add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False)
    if ca:
        builder = builder.add_extension(key_usage("digital_signature", "key_cert_sign"), critical=True)
    if names:
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    for extension in extensions:
        builder = builder.add_extension(extension, critical=True)
    return Issued(builder.sign(signer, None if isinstance(signer, ed25519.Ed25519PrivateKey) else hashes.SHA256()), key)


def key_usage(*allowed):
    uses = "digital_signature content_commitment key_encipherment data_encipherment key_agreement key_cert_sign"
    return x509.KeyUsage(**{use: use in allowed for use in f"{uses} crl_sign encipher_only decipher_only".split()})


def presenting(leaf, *chain):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    key = leaf.key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    with tempfile.NamedTemporaryFile() as file:
        file.write(key + b"".join(each.pem for each in (leaf, *chain)))
        file.flush()
        context.load_cert_chain(file.name)
    return context
