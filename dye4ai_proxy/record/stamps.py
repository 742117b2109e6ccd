"""RFC 3161 time-stamps. What is stamped is a hash, as its 64 hex digits."""

from datetime import UTC
from typing import NamedTuple

from cryptography import x509
from rfc3161_client import (
    TimestampRequestBuilder,
    VerificationError,
    VerifierBuilder,
    decode_timestamp_response,
)

from dye4ai_proxy.record.facts import Stamped


class Vouched(NamedTuple):
    at: float
    authority: str


def query(head: str) -> bytes:
    return TimestampRequestBuilder().data(head.encode()).build().as_bytes()


def vouched(stamp: Stamped, root: str | None = None) -> Vouched:
    """Check a stamp against `root`, or else its own. Raise ValueError if it does not hold."""
    roots = x509.load_pem_x509_certificates((root or stamp.root).encode())
    reply = decode_timestamp_response(stamp.reply)
    try:
        VerifierBuilder(roots=roots).build().verify_message(reply, stamp.head.encode())
    except VerificationError as error:
        raise ValueError(str(error)[:200]) from None
    at = reply.tst_info.gen_time.replace(tzinfo=UTC).timestamp()
    return Vouched(at, roots[0].subject.rfc4514_string())
