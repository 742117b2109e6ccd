"""A home's key material, and everything derived from it."""

import hmac
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

DYE_KEY_BYTES = 32


@dataclass(frozen=True)
class Keys:
    dye_key: bytes = field(repr=False)
    signing_key: Ed25519PrivateKey

    def seed(self, campaign_id: str) -> bytes:
        """Return a campaign's seed. Revealing it reveals nothing of any other."""
        return self._derive("seed", campaign_id)

    def fingerprint(self, credential: str) -> str:
        """Return a short name for an API key or an organisation. It cannot be guessed back."""
        return self._derive("fingerprint", credential)[:6].hex()

    @property
    def watermark_key(self) -> bytes:
        """The root of every watermark's key. It reveals nothing of any dye."""
        return self._derive("watermark")

    def conversation_id(self, vendor: str, opening: str) -> str:
        """Return a name for a conversation that is the same at each of its turns."""
        return self._derive("conversation", vendor, opening)[:16].hex()

    @property
    def reload_token(self) -> str:
        """Shows the daemon that a caller can read its home."""
        return self._derive("reload").hex()

    def _derive(self, *parts: str) -> bytes:
        return hmac.digest(self.dye_key, "\0".join(parts).encode(errors="replace"), "sha256")
