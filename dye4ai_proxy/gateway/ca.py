"""Our certificate authority, which can vouch for the named hosts and for nothing else."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from secrets import token_hex
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from dye4ai_proxy.config import Config
from dye4ai_proxy.errors import ConfigError
from dye4ai_proxy.home import Home, private_pem, write_file
from dye4ai_proxy.presets import preset_hosts

_LOCAL = ("localhost", "127.0.0.0/8", "::1")
_CA_DAYS = 3650
_LEAF_DAYS = 820  # Apple's systems refuse a leaf that lasts over 825 days.
_RENEW = "Run `dye4ai init --new-ca`, and have clients trust the new ca.pem."


@dataclass(frozen=True)
class Authority:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def create(cls, hosts: Iterable[str]) -> Self:
        """Make a CA for localhost, `hosts` and their subdomains."""
        key = ec.generate_private_key(ec.SECP256R1())
        name = _name(f"Dye4AI gateway CA {token_hex(4)}")
        permitted = [
            x509.IPAddress(network) if (network := _network(host)) else x509.DNSName(host)
            for host in sorted({*hosts, *_LOCAL})
        ]
        certificate = (
            _builder(name, name, key, _CA_DAYS)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_key_usage(is_ca=True), critical=True)
            .add_extension(x509.NameConstraints(permitted, None), critical=True)
            .sign(key, hashes.SHA256())
        )
        return cls(key, certificate)

    @classmethod
    def load(cls, home: Home) -> Self:
        pem = home.require(key_file(home)).read_bytes()
        with suppress(ValueError, TypeError):
            key = serialization.load_pem_private_key(pem, password=None)
            if isinstance(key, ec.EllipticCurvePrivateKey):
                return cls(key, x509.load_pem_x509_certificate(pem))
        raise ConfigError(f"{key_file(home)} is damaged.", mend=_RENEW)

    def save(self, home: Home) -> None:
        home.tls_folder.mkdir(mode=0o700, exist_ok=True)
        write_file(key_file(home), private_pem(self.key) + self.pem)
        write_file(home.ca_file, self.pem, public=True)

    @property
    def pem(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    def covers(self, host: str) -> bool:
        limits = self.certificate.extensions.get_extension_for_class(x509.NameConstraints).value
        names = [name.value for name in limits.permitted_subtrees or ()]
        if _network(host):
            return any(ip_address(host) in name for name in names if not isinstance(name, str))
        return any(f".{host}".endswith(f".{name}") for name in names if isinstance(name, str))

    def issue(self, hosts: Collection[str]) -> bytes:
        """Return, in PEM, a key and a server certificate for `hosts`."""
        if self.certificate.not_valid_after_utc < datetime.now(UTC):
            raise ConfigError("The home's CA has expired.", mend=_RENEW)
        for host in hosts:
            if not self.covers(host):
                raise ConfigError(
                    f"The home's CA was made before {host} was listed, and cannot vouch for it.",
                    mend=_RENEW,
                )
        key = ec.generate_private_key(ec.SECP256R1())
        names = [
            x509.IPAddress(ip_address(host)) if _network(host) else x509.DNSName(host)
            for host in hosts
        ]
        issuer_id = self.certificate.extensions.get_extension_for_class(x509.SubjectKeyIdentifier)
        certificate = (
            _builder(_name("Dye4AI gateway"), self.certificate.subject, key, _LEAF_DAYS)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(_key_usage(is_ca=False), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(
                x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(issuer_id.value),
                critical=False,
            )
            .sign(self.key, hashes.SHA256())
        )
        return private_pem(key) + certificate.public_bytes(serialization.Encoding.PEM)


def prepare_authority(home: Home, config: Config, *, replace: bool = False) -> Authority:
    """Keep the home's CA, or make one for its vendors and the presets."""
    if key_file(home).exists() and not replace:
        authority = Authority.load(home)
    else:
        authority = Authority.create(
            preset_hosts() | {one.url.host for one in config.vendors.values()}
        )
    authority.save(home)
    return authority


def key_file(home: Home) -> Path:
    """mitmproxy makes an unconstrained CA of its own unless it finds one under this name."""
    return home.tls_folder / "mitmproxy-ca.pem"


def _network(host: str) -> IPv4Network | IPv6Network | None:
    with suppress(ValueError):
        return ip_network(host)
    return None


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, days: int
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=2),
        not_valid_after=now + timedelta(days=days),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _key_usage(*, is_ca: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=not is_ca,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
