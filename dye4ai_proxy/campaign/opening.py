"""Takes campaigns out of the ledger, and says whether today's settings let them work."""

from dye4ai_proxy.config import Config
from dye4ai_proxy.errors import ConfigError, InputError
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import campaigns
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.record.plan import Campaign
from dye4ai_proxy.record.signed import key_name


def open_campaign(stored: campaigns.Stored, keys: Keys) -> Campaign:
    campaign = Campaign.open(stored.plan, keys.seed(stored.id))
    if (campaign.commitment, campaign.plan.signer) != (
        stored.commitment,
        key_name(keys.signing_key),
    ):
        raise ConfigError(
            f"Campaign {stored.id} was started under other keys, or its plan was altered.",
            mend="Restore dye.key, signing.key and the ledger from the same backup.",
        )
    return campaign.with_nonce(stored.nonce or "")


def find(db: Database, campaign_id: str) -> campaigns.Stored:
    known = {stored.id: stored for stored in campaigns.stored(db)}
    if found := known.get(campaign_id.strip()):
        return found
    mend = f"The latest are {', '.join(list(known)[-5:])}. `dye4ai status` lists them all."
    raise InputError(
        f"No campaign is called {campaign_id!r}.",
        mend=mend if known else "Start one with `dye4ai campaign start`.",
    )


def obstacle(vendor: str, url: str, config: Config) -> str | None:
    """Say why nothing may be sent. A dye that reached a second vendor would prove nothing."""
    if vendor in config.vendors and str(config.vendors[vendor].url) == url:
        return None
    return (
        f"config.toml no longer lists {vendor} at {url}, so nothing is sent. "
        "Restore that entry, or start a new campaign."
    )
