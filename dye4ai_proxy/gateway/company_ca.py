"""A CA that the company's own root has signed, so that clients need trust nothing new."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from dye4ai_proxy.config import Config
from dye4ai_proxy.errors import InputError
from dye4ai_proxy.gateway import ca
from dye4ai_proxy.gateway.ca import Authority, Key
from dye4ai_proxy.home import Home, private_pem, write_file


def pending_key_file(home: Home) -> Path:
    return home.tls_folder / "requested.key"


def request(home: Home, config: Config) -> bytes:
    """Return a signing request. Its key stays in the home, and serves any later request too."""
    if not (file := pending_key_file(home)).exists():
        write_file(file, private_pem(ca.new_key()))
    builder = x509.CertificateSigningRequestBuilder(ca.new_name())
    for extension in ca.ca_extensions(ca.wanted_hosts(config) | {"127.0.0.0/8"}):
        builder = builder.add_extension(extension, critical=True)
    signed = builder.sign(_key(file.read_bytes()), hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM)


def adopt(chain_pem: bytes, key_pem: bytes, config: Config, *, unconstrained: bool) -> Authority:
    """Return the CA, if it would serve every listed vendor."""
    key = _key(key_pem)
    authority = Authority(key, _ordered(chain_pem, key))
    extensions = {type(one.value): one.value for one in authority.certificate.extensions}
    basic, usage = extensions.get(x509.BasicConstraints), extensions.get(x509.KeyUsage)
    signs = basic and basic.ca and usage and usage.key_cert_sign
    if not (signs and x509.SubjectKeyIdentifier in extensions):
        raise InputError(
            "That is not the certificate of a CA that strict clients accept.",
            mend="It needs CA:TRUE, the key usage keyCertSign, and a subject key identifier.",
        )
    if authority.covers("anywhere.invalid") and not unconstrained:
        raise InputError(
            "That CA has no name constraints, so its key could pose as any site.",
            mend="Have the request's extensions copied in, or accept it with --unconstrained.",
        )
    authority.require(ca.decrypted_hosts(config))
    return authority


def _key(pem: bytes) -> Key:
    with suppress(ValueError, TypeError):
        key = serialization.load_pem_private_key(pem, password=None)
        if isinstance(key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey):
            return key
    raise InputError(
        "The key is not an RSA or EC key in PEM, or it has a password.",
        mend="Convert it with `openssl pkey -in KEY -out plain.pem`.",
    )


def _ordered(pem: bytes, key: Key) -> list[x509.Certificate]:
    """Return the key's certificate and then its issuers, in whichever order they were saved."""
    try:
        given = x509.load_pem_x509_certificates(pem)
    except ValueError:
        raise InputError(
            "The file holds no certificate in PEM.",
            mend="Convert it with `openssl x509 -inform der` or `openssl pkcs7 -print_certs`.",
        ) from None
    chain = [one for one in given if one.public_key() == key.public_key()][:1]
    if not chain:
        raise InputError(
            "No certificate in the file belongs to the key.",
            mend="Give the one that answers `dye4ai ca request`, or name its key with --key.",
        )
    by_name = {one.subject: one for one in given}
    while (issuer := by_name.get(chain[-1].issuer)) and issuer not in chain:
        chain.append(issuer)
    with suppress(ValueError, InvalidSignature):
        for child, parent in pairwise([*chain, chain[-1]]):
            child.verify_directly_issued_by(parent)
        return chain
    raise InputError(
        "The file does not lead from the CA up to a root.",
        mend="Append the certificate of each issuer to it, and the company's root.",
    )
