"""The corners of HTTP/1.1, on raw sockets at both ends of the base-URL listener."""

import socket
import socketserver
import threading
from types import SimpleNamespace

import pytest

from support.site import Site

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"
ANSWERS = {
    b"/plain": OK,
    b"/chunked": CHUNKED,
    b"/until-close": b"HTTP/1.0 200 OK\r\n\r\nok",
    b"/hints": b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK,
    b"/twice": OK + OK.replace(b"ok", b"no"),
    b"/empty": b"HTTP/1.1 204 No Content\r\n\r\n",
    b"/head": OK.removesuffix(b"ok"),
    b"/nonsense": b"SSH-2.0\r\n",
    b"/short": OK[:-1],
}


class Vendor(socketserver.StreamRequestHandler):
    def handle(self):
        while line := self.rfile.readline():
            head = line + b"".join(iter(self.rfile.readline, b"\r\n"))
            length = head.lower().partition(b"content-length: ")[2].partition(b"\r")[0]
            self.server.seen.append(head + self.rfile.read(int(length or 0)))
            self.wfile.write(ANSWERS[path := line.split()[1]])
            if path in (b"/until-close", b"/short"):
                return


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Vendor) as server:
        server.daemon_threads, server.seen = True, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        vendor = SimpleNamespace(url=f"http://127.0.0.1:{server.server_address[1]}", authority=None)
        site = Site(tmp_path_factory.mktemp("relay"), vendor)
        site.serve()
        yield SimpleNamespace(address=site.base_url, seen=server.seen)
        site.stop()
        server.shutdown()
    assert "ERROR" not in site.log_file.read_text()


def request(path, fields=b"", method=b"GET", version=b"1.1"):
    return b"%b /acme%b HTTP/%b\r\nHost: gateway\r\n%b\r\n" % (method, path, version, fields)


LAST, ITS_ANSWER = (
    request(b"/plain", b"Connection: close\r\n"),
    OK.replace(b"2\r\n", b"2\r\nConnection: close\r\n"),
)

pytestmark = pytest.mark.xdist_group("raw")


def converse(relay, data, step=2**16):
    with socket.create_connection(relay.address, timeout=10) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start in range(0, len(data), step):
            client.sendall(data[start : start + step])
        return client.makefile("rb").read()


@pytest.mark.parametrize("step", [1, 2**16])
@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (request(b"/plain") * 3, OK * 3),
        (request(b"/chunked"), CHUNKED),
        (request(b"/until-close"), CHUNKED),
        (request(b"/hints"), OK),
        (request(b"/twice"), OK),
        (request(b"/empty"), ANSWERS[b"/empty"]),
        (request(b"/head", method=b"HEAD"), ANSWERS[b"/head"]),
    ],
)
def test_each_answer_ends_where_it_should_and_the_next_follows(relay, sent, answer, step):
    assert converse(relay, sent + LAST, step) == answer + ITS_ANSWER


@pytest.mark.parametrize(
    "fields",
    [
        b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMA\r\n",
        b"Connection: Content-Length\r\n",
    ],
)
def test_a_body_is_never_taken_for_the_next_request(relay, fields):
    body = request(b"/twice")
    sent = request(b"/plain", fields + b"Content-Length: %d\r\n" % len(body), b"POST") + body
    assert converse(relay, sent + LAST) == OK + ITS_ANSWER
    assert relay.seen[-2].endswith(b"Content-Length: %d\r\n%b" % (len(body), body))
    assert b"h2c" not in relay.seen[-2]


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (request(b"/plain", b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n", b"POST"), 400),
        (request(b"/plain", b"Content-Length: 1\r\nContent-Length: 2\r\n", b"POST"), 400),
        (request(b"/plain", b"A: b\nC: d\r\n"), 400),
        (b"\x16\x03\x01", 400),
        (b"CONNECT elsewhere.test:443 HTTP/1.1\r\n\r\n", 404),
        (b"GET http://elsewhere.test/acme/plain HTTP/1.0\r\n\r\n", 404),
        (request(b"/plain", b"A: " + b"b" * 2**20)[: 2**20 + 1], 431),
    ],
    ids=range(7),
)
def test_a_doubtful_request_is_refused_and_reaches_no_vendor(relay, sent, status):
    seen = len(relay.seen)
    assert converse(relay, sent).startswith(b"HTTP/1.1 %d " % status)
    assert len(relay.seen) == seen


def test_an_old_client_gets_no_chunks_and_a_bad_answer_never_looks_whole(relay):
    old = converse(relay, request(b"/chunked", version=b"1.0"))
    assert old == b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nok"
    assert converse(relay, request(b"/short") + LAST) == OK[:-1]
    assert converse(relay, request(b"/nonsense") + LAST).startswith(b"HTTP/1.1 502 ")


def test_a_long_run_of_refusals_behind_one_request_is_answered(relay):
    said = converse(relay, request(b"/plain") + b"GET / HTTP/1.1\r\n\r\n" * 2000 + LAST)
    assert (said.count(b" 404 "), said.endswith(ITS_ANSWER)) == (2000, True)
