"""The settings of `config.toml`. `docs/configuration.md` explains each."""

import difflib
import re
import shlex
import tomllib
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails
from yarl import URL

from dye4ai_proxy.errors import ConfigError

MAX_TOML_BYTES = 4 * 2**20
TEN_YEARS = 10 * 365 * 86400

LOOPBACK = ip_network("127.0.0.0/8"), ip_network("::1")

type DialectName = Literal[
    "openai-chat",
    "openai-responses",
    "anthropic-messages",
    "gemini",
    "bedrock-converse",
    "ollama-native",
]


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: object) -> Self:
        with suppress(ValueError):
            url = URL(f"//{text}")
            host = "127.0.0.1" if url.host == "localhost" else url.host
            if host and url.explicit_port is not None and not url.raw_path.strip("/"):
                return cls(str(ip_address(host)), url.explicit_port)
        raise ValueError('should be an IP address and a port, such as "127.0.0.1:8787"')

    @property
    def is_loopback(self) -> bool:
        return ip_address(self.host).is_loopback

    @property
    def from_here(self) -> Self:
        """Where a client on this machine finds whatever listens at this address."""
        return self._replace(host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: object) -> Self:
        with suppress(ValueError):
            url = URL(str(text).strip())
            bare = url.path == "/" and not (url.query_string or url.user or url.password)
            host = url.raw_host or ""
            if url.scheme in ("http", "https") and bare and re.fullmatch(r"[\w.:-]+", host):
                return cls(url.scheme, host, url.port or 0)
        raise ValueError(
            'should be a scheme, a host and perhaps a port, such as "https://api.example.com", '
            "with no path or login"
        )

    def __str__(self) -> str:
        return str(URL.build(scheme=self.scheme, host=self.host, port=self.port))


def _matching(pattern: str, rule: str) -> PlainValidator:
    def check(value: object) -> str:
        if isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII):
            return value
        raise ValueError(f"should be {rule}")

    return PlainValidator(check)


def _network(value: object) -> IPv4Network | IPv6Network:
    try:
        return ip_network(str(value), strict=False)
    except ValueError:
        raise ValueError('should be an address or a network, such as "10.0.0.0/8"') from None


def _web_address(value: object) -> URL:
    with suppress(ValueError):
        url = URL(str(value).strip())
        if Origin.parse(url.with_path("/")):
            return url
    raise ValueError('should be a URL with no login, such as "https://tsa.example.com/stamp"')


def _syslog_address(value: object) -> URL:
    with suppress(ValueError):
        url = URL(str(value).strip())
        remote = url.scheme in ("udp", "tcp", "tls") and url.host and url.explicit_port
        if remote or (url.scheme == "unix" and not url.host and url.name):
            return url
    raise ValueError('should be udp://, tcp:// or tls:// with a host and port, or "unix:/dev/log"')


type Listen = Annotated[Address, PlainValidator(Address.parse)]
type Url = Annotated[Origin, PlainValidator(Origin.parse)]
type Network = Annotated[IPv4Network | IPv6Network, PlainValidator(_network)]
type Variable = Annotated[
    str, _matching(r"[A-Za-z_]\w*", "the name of an environment variable, not the key itself")
]
type VendorName = Annotated[str, _matching(r"\w[\w.-]{0,62}", "letters, digits, - and _ alone")]
type UrlPath = Annotated[str, _matching(r"/[!-~]*", "a path that starts with /")]
type HeaderName = Annotated[str, _matching(r"[\w-]+", "the name of an HTTP header")]
type Seconds = Annotated[float, Field(ge=0, le=TEN_YEARS, strict=True)]
type Count = Annotated[int, Field(ge=0, le=10**15, strict=True)]
type OneOrMore[T] = Annotated[
    tuple[T, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


type Command = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value),
]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ProxySettings(Section):
    listen: Listen = Address("127.0.0.1", 8787)
    base_url_listen: Listen = Address("127.0.0.1", 8788)
    admin_listen: Listen = Address("127.0.0.1", 8789)
    transparent_listen: Listen | None = None
    allow: OneOrMore[Network] = ()
    login_env: Variable | None = None
    admin_login_env: Variable | None = None
    admin_hosts: OneOrMore[str] = ()
    workers: Annotated[int, Field(ge=1, le=256, strict=True)] = 1
    drain_seconds: Seconds = 120
    upstream: Url | None = None
    upstream_login_env: Variable | None = None
    upstream_ca_file: Path | None = None
    silence_seconds: Annotated[int, Field(ge=1, le=86400, strict=True)] = 3600

    @model_validator(mode="after")
    def _closed_to_strangers(self) -> Self:
        logins = {
            "listen": "login_env",
            "base_url_listen": "login_env",
            "admin_listen": "admin_login_env",
        }
        for name, value in self:
            login = logins.get(name)
            guarded = self.allow or (login and getattr(self, login))
            if isinstance(value, Address) and not value.is_loopback and not guarded:
                raise ValueError(
                    f'{name} is not on loopback, so name its clients, as in allow = ["10.0.0.0/8"]'
                    + f", or set {login}" * bool(login)
                )
        return self

    @model_validator(mode="after")
    def _a_usable_parent(self) -> Self:
        if self.upstream and self.transparent_listen:
            raise ValueError("transparent_listen cannot be used with upstream")
        ours = [(host, self.listen.port) for host in ("localhost", "127.0.0.1", self.listen.host)]
        if self.upstream and self.upstream[1:] in ours:
            raise ValueError("upstream names this proxy itself, not the company's")
        return self

    def admits(self, client: str, reached_at: str) -> bool:
        """Whoever reached a loopback address is on this machine."""
        if self.login_env and not self.allow:
            return True
        return within(reached_at, LOOPBACK) or within(client, LOOPBACK + self.allow)


class DyeSettings(Section):
    idle_seconds: Seconds = 300
    gap_seconds: Seconds = 600
    max_history_tokens: Count = 20_000
    probe_every_seconds: Annotated[Seconds, Field(gt=0)] = 604_800
    renew_every_seconds: Seconds = 15_552_000
    forks: Annotated[bool, Field(strict=True)] = True
    exclude_clients: OneOrMore[Network] = ()
    exclude_text: OneOrMore[re.Pattern[str]] = ()


class Budget(Section):
    requests_per_day: Count = 2000
    tokens_per_day: Count = 500_000


class EvidenceSettings(Section):
    timestamp_url: Annotated[URL, PlainValidator(_web_address)] | None = None
    timestamp_ca_file: Path | None = None

    @model_validator(mode="after")
    def _a_checkable_authority(self) -> Self:
        if bool(self.timestamp_url) != bool(self.timestamp_ca_file):
            raise ValueError(
                "timestamp_url and timestamp_ca_file, the authority's root, go together"
            )
        return self


class LedgerSettings(Section):
    url_env: Variable | None = None


class AlertSettings(Section):
    notify_env: OneOrMore[Variable] = ()
    syslog: Annotated[URL, PlainValidator(_syslog_address)] | None = None
    blind_after_seconds: Annotated[Seconds, Field(gt=0)] = 345_600


class Vendor(Section):
    url: Url
    dialect: DialectName
    path: UrlPath | None = None
    api_key_env: OneOrMore[Variable] = ()
    key_header: HeaderName | None = None
    token_command: Command = ()
    aws_secret_env: Variable | None = None
    aws_region: str | None = None
    probe_key_env: Variable | None = None
    probe_token_command: Command = ()
    probe_aws_secret_env: Variable | None = None
    probe_url: Url | None = None
    probe_path: UrlPath | None = None
    probe_model: str | None = None
    ca_file: Path | None = None

    @model_validator(mode="after")
    def _whole_accounts(self) -> Self:
        for name in ("probe_url", "probe_path", "probe_model", "probe_aws_secret_env"):
            if getattr(self, name) and not (self.probe_key_env or self.probe_token_command):
                raise ValueError(f"{name} needs probe_key_env, the key of that unrelated account")
        if self.aws_secret_env and len(self.api_key_env) != 1:
            raise ValueError("aws_secret_env needs one api_key_env, for the access key id")
        signed = (self.aws_secret_env, self.url), (self.probe_aws_secret_env, self.probe_url)
        if any(secret and not self.region_at(url or self.url) for secret, url in signed):
            raise ValueError("signing needs aws_region, as the url names no region")
        return self

    def region_at(self, origin: Origin) -> str | None:
        named = re.search(r"bedrock-runtime(?:-fips)?\.([\w-]+)\.", origin.host)
        return named[1] if named else self.aws_region


class Config(Section):
    proxy: ProxySettings = ProxySettings()
    dye: DyeSettings = DyeSettings()
    budget: Budget = Budget()
    evidence: EvidenceSettings = EvidenceSettings()
    ledger: LedgerSettings = LedgerSettings()
    alerts: AlertSettings = AlertSettings()
    vendors: dict[VendorName, Vendor] = {}

    @classmethod
    def parse(cls, settings: dict[str, Any], source: Path) -> Self:
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            # A misspelt key is also a missing one, and the misspelling is the better news.
            faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            raise _explain(faults[0], source) from None

    @property
    def variables(self) -> list[str]:
        """The name of every key and login that these settings need."""
        sections = self.proxy, self.ledger, self.alerts, *self.vendors.values()
        named = (value for one in sections for name, value in one if name.endswith("_env"))
        groups = ((value,) if isinstance(value, str) else value or () for value in named)
        return list(dict.fromkeys(name for group in groups for name in group))

    def vendor(self, name: str) -> Vendor:
        if name not in self.vendors:
            known = f"Use one of {', '.join(self.vendors)}, or add" if self.vendors else "Add"
            raise ConfigError(
                f"No vendor is called {name!r}.",
                mend=f"{known} a [vendors.{name}] section to config.toml.",
            )
        return self.vendors[name]


def within(client: str, networks: tuple[Network, ...]) -> bool:
    address = ip_address(client)
    address = getattr(address, "ipv4_mapped", None) or address
    return any(address in network for network in networks)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise ConfigError(f"{path} is over 4 MiB.", mend="Check that it is the right file.")
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(
            f"Cannot read {path}: {error.strerror}.", mend="Check its name and permissions."
        ) from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text.", mend="Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(
            f"{path} is not valid TOML: {error}.",
            mend='Mend that line. Text needs straight quotes, as in dialect = "openai-chat".',
        ) from None


def _explain(fault: ErrorDetails, source: Path) -> ConfigError:
    """Name the setting but never its value, which may be a pasted key."""
    place = [part for part in fault["loc"] if isinstance(part, str) and part != "[key]"]
    name = ".".join(place)
    if fault["type"] == "extra_forbidden":
        known = list(_section(place[:-1]).model_fields)
        close = difflib.get_close_matches(place[-1], known, n=1)
        mend = (
            f"Did you mean {close[0]}?" if close else f"The settings there are {', '.join(known)}."
        )
        return ConfigError(f"{source}: there is no setting {name}.", mend=mend)
    if fault["type"] == "missing":
        return ConfigError(f"{source}: {name} is missing.", mend="Add it to that section.")
    rule = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if fault["type"] in ("model_type", "dict_type"):
        rule = f"should be a section, headed [{name}]"
    return ConfigError(
        f"{source}: {name}: {rule}.", mend="Correct it; docs/configuration.md lists every setting."
    )


def _section(place: list[str]) -> type[Section]:
    if not place:
        return Config
    return Vendor if place[0] == "vendors" else type(Config.model_fields[place[0]].default)
