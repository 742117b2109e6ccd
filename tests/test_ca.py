import ssl
import subprocess
from contextlib import nullcontext
from ipaddress import ip_address

import httpx2 as httpx
import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from dye4ai_proxy.gateway.ca import Authority
from support import program


@pytest.mark.parametrize(
    ("name", "allowed"),
    [
        (x509.DNSName("api.acme.test"), True),
        (x509.DNSName("eu.api.acme.test"), True),
        (x509.DNSName("localhost"), True),
        (x509.IPAddress(ip_address("127.0.0.2")), True),
        (x509.IPAddress(ip_address("192.0.2.1")), True),
        (x509.DNSName("bank.test"), False),
        (x509.DNSName("notapi.acme.test"), False),
        (x509.IPAddress(ip_address("192.0.2.2")), False),
    ],
    ids=str,
)
def test_even_with_its_key_the_ca_vouches_for_listed_hosts_alone(monkeypatch, name, allowed):
    authority = Authority.create(["api.acme.test", "192.0.2.1"])
    assert authority.covers(str(name.value)) is allowed
    monkeypatch.setattr(Authority, "covers", lambda *_: True)
    leaf = x509.load_pem_x509_certificate(authority.issue([str(name.value)]))
    verifier = PolicyBuilder().store(Store([authority.certificate])).build_server_verifier(name)
    if allowed:
        assert verifier.verify(leaf, [])[-1] == authority.certificate
    else:
        with pytest.raises(VerificationError, match="name constraint"):
            verifier.verify(leaf, [])


def test_a_widened_ca_leaves_the_old_certificate_good_for_the_old_hosts():
    old = Authority.create(["api.acme.test"])
    new = old.widened(["api.acme.test", "api.newcomer.test"])
    for trusted, host, good in (
        (old, "api.acme.test", True),
        (old, "api.newcomer.test", False),
        (new, "api.acme.test", True),
        (new, "api.newcomer.test", True),
    ):
        leaf = x509.load_pem_x509_certificate(new.issue([host]))
        policy = PolicyBuilder().store(Store([trusted.certificate]))
        with nullcontext() if good else pytest.raises(VerificationError):
            policy.build_server_verifier(x509.DNSName(host)).verify(leaf, [])
    assert not new.covers("bank.test")


def test_under_the_companys_root_clients_need_trust_nothing_new(site, vendor, tmp_path):
    def openssl(line):
        subprocess.run([program("openssl"), *line.split()], cwd=tmp_path, check=True)

    def attempt(*names, options=()):
        saved = "".join((tmp_path / name).read_text() for name in names).replace("\n", "\r\n")
        (tmp_path / "chain.pem").write_bytes(saved.encode("utf-8-sig"))
        return site.attempt("ca", "import", tmp_path / "chain.pem", *options)

    usage = "-addext keyUsage=critical,keyCertSign"
    openssl(
        f"req -x509 -newkey rsa:2048 -nodes -subj /CN=Corp -keyout root.key -out root.pem {usage}"
    )
    site.run("ca", "request", "--out", tmp_path / "ca.csr")
    sign = "x509 -req -in ca.csr -CA root.pem -CAkey root.key"
    openssl(f"{sign} -out signed.pem -copy_extensions copy")
    openssl(f"{sign} -out leaf.pem")
    site.serve()
    assert "up to a root" in attempt("signed.pem").stderr
    assert "belongs to the key" in attempt("root.pem").stderr
    assert "CA:TRUE" in attempt("leaf.pem", "root.pem").stderr
    assert (
        "no name constraints"
        in attempt("root.pem", options=["--key", tmp_path / "root.key"]).stderr
    )
    assert attempt("root.pem", "signed.pem").exit_code == 0
    site.run("init")
    site.run("reload")

    corporate = ssl.create_default_context(cafile=tmp_path / "root.pem")
    corporate.verify_flags |= ssl.VERIFY_X509_STRICT
    with httpx.Client(proxy=f"http://{site.proxy}", verify=corporate) as http:
        assert http.get(f"{vendor.url}/v1/models").status_code == 200
    site.configure(acme={"url": "https://newcomer.test"})
    assert "dye4ai ca request" in site.attempt("reload").stderr
