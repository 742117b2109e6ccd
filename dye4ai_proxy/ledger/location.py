"""Where a home's ledger is: its own file, or the fleet's PostgreSQL."""

from contextlib import AbstractAsyncContextManager, closing
from functools import partial
from hashlib import sha256
from importlib.util import find_spec

from dye4ai_proxy.config import Config
from dye4ai_proxy.errors import ConfigError
from dye4ai_proxy.home import Home
from dye4ai_proxy.ledger import campaigns
from dye4ai_proxy.ledger.ledger import Connect, Ledger
from dye4ai_proxy.ledger.migrations import migrated
from dye4ai_proxy.ledger.sqlite import Sqlite
from dye4ai_proxy.record.signed import key_name

CA = "CA"


def open_ledger(
    home: Home, config: Config, *, new_ca: bool = False
) -> AbstractAsyncContextManager[Ledger]:
    """With `new_ca`, this node is let in although its CA is not yet the fleet's."""
    connect = source(home, config)
    if not config.ledger.url_env:
        return Ledger.open(connect)
    if home.ledger_file.exists():
        with closing(migrated(Sqlite(home.ledger_file))) as left_behind:
            if campaigns.commitments(left_behind):
                raise ConfigError(
                    f"ledger.url_env is set, but {home.ledger_file} still holds campaigns.",
                    mend="Run `dye4ai ledger move`.",
                )
    own = fingerprints(home)
    if new_ca:
        del own[CA]
    return Ledger.open(connect, own)


def source(home: Home, config: Config) -> Connect:
    if not config.ledger.url_env:
        return partial(Sqlite, home.ledger_file, create=False)
    return shared_source(home, config.ledger.url_env)


def shared_source(home: Home, variable: str) -> Connect:
    if not find_spec("psycopg"):
        raise ConfigError(
            "A ledger in PostgreSQL needs the postgres extra.",
            mend="In the project's folder, run: pip install '.[postgres]'",
        )
    from dye4ai_proxy.ledger.postgres import Postgres

    return partial(Postgres, home.keychain.require(variable, "ledger.url_env"))


def fingerprints(home: Home) -> dict[str, str]:
    keys = home.keys()
    # The CA's key comes first in its file. Its certificate changes with each new vendor.
    ca_key = home.require(home.ca_key_file).read_bytes().partition(b"-----END")[0]
    return {
        "dye.key": keys.fingerprint("dye.key"),
        "signing.key": key_name(keys.signing_key),
        CA: sha256(b"".join(ca_key.split())).hexdigest()[:16],
    }
