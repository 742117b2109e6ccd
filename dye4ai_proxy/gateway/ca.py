"""Our certificate authority, which can vouch for the named hosts and for nothing else."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from secrets import token_hex
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from dye4ai_proxy.config import Config
from dye4ai_proxy.errors import ConfigError
from dye4ai_proxy.home import Home, private_pem, write_file
from dye4ai_proxy.presets import preset_hosts

type Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey

_OWN_NAME = "Dye4AI gateway CA"
_LOCAL = ("localhost", "127.0.0.0/8", "::1")
_CA_DAYS = 3650
_LEAF_DAYS = 820  # Apple's systems refuse a leaf that lasts over 825 days.
_RENEW = "Run `dye4ai init --new-ca`, and have clients trust the new ca.pem."
_REQUEST = "Have the company sign a new one: see `dye4ai ca request -h`."


@dataclass(frozen=True)
class Authority:
    key: Key
    chain: Sequence[x509.Certificate]
    """Its certificate, and then any issuers up to the company's root."""

    @classmethod
    def create(cls, hosts: Iterable[str]) -> Self:
        """Make a CA for localhost, `hosts` and their subdomains."""
        return cls._signed(new_key(), new_name(), {*hosts, *_LOCAL})

    @classmethod
    def load(cls, home: Home) -> Self:
        pem = home.require(home.ca_key_file).read_bytes()
        with suppress(ValueError, TypeError):
            key = serialization.load_pem_private_key(pem, password=None)
            if isinstance(key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey):
                return cls(key, x509.load_pem_x509_certificates(pem))
        raise ConfigError(f"{home.ca_key_file} is damaged.", mend=_RENEW)

    def save(self, home: Home) -> None:
        home.tls_folder.mkdir(mode=0o700, exist_ok=True)
        write_file(home.ca_key_file, private_pem(self.key) + _pem(self.chain))
        write_file(home.ca_file, self.pem, public=True)

    @property
    def certificate(self) -> x509.Certificate:
        return self.chain[0]

    @property
    def pem(self) -> bytes:
        """What clients trust."""
        return _pem(self.chain[-1:])

    @property
    def is_own(self) -> bool:
        """Whether we made it, and not the company."""
        name = self.certificate.subject
        return name == self.certificate.issuer and _OWN_NAME in name.rfc4514_string()

    @property
    def expires_at(self) -> datetime:
        return min(certificate.not_valid_after_utc for certificate in self.chain)

    @property
    def renewal(self) -> str:
        return _RENEW if self.is_own else _REQUEST

    @property
    def limits(self) -> list[x509.NameConstraints]:
        found = (one.value for certificate in self.chain for one in certificate.extensions)
        return [value for value in found if isinstance(value, x509.NameConstraints)]

    def covers(self, host: str) -> bool:
        for limit in self.limits:
            permitted = _matches(host, limit.permitted_subtrees)
            if (permitted and not any(permitted)) or any(_matches(host, limit.excluded_subtrees)):
                return False
        return True

    def widened(self, hosts: Iterable[str]) -> Self:
        """Add hosts under the same key and name, so the old ca.pem stays good for the rest."""
        if not (self.is_own and (new := [host for host in hosts if not self.covers(host)])):
            return self
        old = (str(name.value) for name in self.limits[0].permitted_subtrees or ())
        return self._signed(self.key, self.certificate.subject, {*old, *new})

    def require(self, hosts: Iterable[str]) -> None:
        if self.expires_at < datetime.now(UTC):
            raise ConfigError("The CA has expired.", mend=self.renewal)
        for host in hosts:
            if not self.covers(host):
                widen = "Run `dye4ai init`, which adds it, and hand out ca.pem again."
                raise ConfigError(
                    f"The CA cannot vouch for {host}.", mend=widen if self.is_own else _REQUEST
                )

    def issue(self, hosts: Collection[str]) -> bytes:
        """Return, in PEM, a key and a server certificate for `hosts`, with its issuers."""
        self.require(hosts)
        key = new_key()
        names = [
            x509.IPAddress(ip_address(host)) if as_network(host) else x509.DNSName(host)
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
        issuers = [one for one in self.chain if one.subject != one.issuer]
        return private_pem(key) + _pem([certificate, *issuers])

    @classmethod
    def _signed(cls, key: Key, name: x509.Name, hosts: Iterable[str]) -> Self:
        builder = _builder(name, name, key, _CA_DAYS)
        for extension in ca_extensions(hosts):
            builder = builder.add_extension(extension, critical=True)
        return cls(key, [builder.sign(key, hashes.SHA256())])


def prepare_authority(home: Home, config: Config, *, replace: bool = False) -> Authority:
    """Make a CA for the home's vendors and the presets, or widen its own to cover them."""
    if home.ca_key_file.exists() and not replace:
        authority = Authority.load(home).widened(decrypted_hosts(config))
    else:
        authority = Authority.create(wanted_hosts(config))
    authority.save(home)
    return authority


def decrypted_hosts(config: Config) -> list[str]:
    return sorted({one.url.host for one in config.vendors.values() if one.url.scheme == "https"})


def wanted_hosts(config: Config) -> set[str]:
    return preset_hosts() | {vendor.url.host for vendor in config.vendors.values()}


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def new_name() -> x509.Name:
    return _name(f"{_OWN_NAME} {token_hex(4)}")


def ca_extensions(hosts: Iterable[str]) -> list[x509.ExtensionType]:
    permitted = [
        x509.IPAddress(network) if (network := as_network(host)) else x509.DNSName(host)
        for host in sorted(hosts)
    ]
    return [
        x509.BasicConstraints(ca=True, path_length=0),
        _key_usage(is_ca=True),
        x509.NameConstraints(permitted, None),
    ]


def _matches(host: str, names: Iterable[x509.GeneralName] | None) -> list[bool]:
    """Compare a host with each name of its own kind. The other kinds do not bind it."""
    if as_network(host):
        networks = [one.value for one in names or () if isinstance(one, x509.IPAddress)]
        return [ip_address(host) in ip_network(network) for network in networks]
    domains = [one.value.lower() for one in names or () if isinstance(one, x509.DNSName)]
    # A leading dot stands for the subdomains alone.
    return [
        host.endswith(one) if one[:1] in "." else f".{host}".endswith(f".{one}") for one in domains
    ]


def _pem(certificates: Iterable[x509.Certificate]) -> bytes:
    return b"".join(one.public_bytes(serialization.Encoding.PEM) for one in certificates)


def as_network(host: str) -> IPv4Network | IPv6Network | None:
    with suppress(ValueError):
        return ip_network(host)
    return None


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _builder(subject: x509.Name, issuer: x509.Name, key: Key, days: int) -> x509.CertificateBuilder:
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
