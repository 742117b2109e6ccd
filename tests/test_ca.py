from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from dye4ai_proxy.gateway.ca import Authority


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
