"""Signed JSON: one envelope for the record's lines, and for each file that parties exchange."""

from base64 import b64decode, b64encode
from functools import lru_cache
from typing import NamedTuple

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

_CONTEXT = b"dye4ai signed\0"


class Data(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Document(Data, frozen=True, tag=str.lower, tag_field="kind"):
    """It names its kind, so that a signature on one kind never passes for another."""


class Signed[T](NamedTuple):
    body: T
    key: str


class _Envelope(Data, frozen=True):
    body: msgspec.Raw
    key: str
    signature: bytes


def key_name(key: Ed25519PrivateKey | Ed25519PublicKey) -> str:
    """Return a public key as the middle line of its PEM file spells it."""
    public = key.public_key() if isinstance(key, Ed25519PrivateKey) else key
    form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    return b64encode(public.public_bytes(*form)).decode()


@lru_cache(8)
def public_key(name: str) -> Ed25519PublicKey:
    try:
        key = serialization.load_der_public_key(b64decode(name, validate=True))
    except ValueError, UnsupportedAlgorithm:
        key = None
    if not isinstance(key, Ed25519PublicKey) or key_name(key) != name:
        raise ValueError("it names no Ed25519 public key")
    return key


def sign(document: Document, key: Ed25519PrivateKey) -> bytes:
    body = msgspec.json.encode(document)
    return msgspec.json.encode(
        _Envelope(msgspec.Raw(body), key_name(key), key.sign(_CONTEXT + body))
    )


def check[T: Document](signed: bytes, kind: type[T], signer: str | None = None) -> Signed[T]:
    """Return what was signed, and by whom. Raise ValueError with the reason if it does not hold."""
    envelope = decode(signed, _Envelope)
    if signer and envelope.key != signer:
        raise ValueError("another key signed it")
    try:
        body = msgspec.json.format(envelope.body, indent=-1)
        public_key(envelope.key).verify(envelope.signature, _CONTEXT + body)
    except InvalidSignature:
        raise ValueError("it was changed after it was signed") from None
    return Signed(decode(body, kind), envelope.key)


def unchecked[T: Document](signed: bytes, kind: type[T]) -> T:
    """Read what this home itself has signed and kept."""
    return decode(decode(signed, _Envelope).body, kind)


def decode[T](data: bytes | msgspec.Raw, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"it is cut short, or of another kind ({str(error)[:100]!r})") from None
