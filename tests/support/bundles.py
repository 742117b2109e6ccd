"""Takes a bundle apart and puts it together again, as a forger with the signer's key could."""

import hashlib
import json
from base64 import b64encode
from zipfile import ZIP_DEFLATED, ZipFile

from dye4ai_proxy.record.signed import key_name


def unzipped(file):
    with ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(file, members):
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return file


def signed(body, key):
    """The envelope as docs/evidence.md gives it, by none of the product's code."""
    text = json.dumps(body, separators=(",", ":"))
    signature = b64encode(key.sign(b"dye4ai signed\0" + text.encode())).decode()
    return f'{{"body":{text},"key":"{key_name(key)}","signature":"{signature}"}}'.encode()


def resigned(file, members, key, format=1):
    members = {name: content for name, content in members.items() if name != "manifest.json"}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    manifest = signed({"kind": "manifest", "format": format, "sha256": digests}, key)
    return zipped(file, sorted({**members, "manifest.json": manifest}.items()))


def entries_of(members):
    return [json.loads(line)["body"] for line in members["record.jsonl"].splitlines()]


def rechained(entries, commitment, key):
    lines, previous = [], commitment
    for number, entry in enumerate(entries, start=1):
        lines.append(signed(entry | {"number": number, "previous": previous}, key) + b"\n")
        previous = hashlib.sha256(lines[-1]).hexdigest()
    return b"".join(lines)
