"""Whichever library makes the handshake, the verdict is that of Python's own `ssl`, which callers use."""

import asyncio
import os
import socket
import ssl
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from cardwatch.cards.digests import digest_of
from cardwatch.net import connections, slots
from cardwatch.net.access import Access
from cardwatch.net.bodies import finish
from cardwatch.net.failures import FetchError
from cardwatch.store.settings import Settings
from cardwatch.system.loop import run
from cardwatch.times import DAY
from tests.support.cards import card_v1
from tests.support.certificates import LOOPBACK, PEM, issue, key_usage, presenting
from tests.support.network import act_as_proxy, pretending
from tests.support.servers import Page

HOST = "desk.harbour.test"
NAMES = {HOST: ["127.0.0.1"]}
OURS = [x509.DNSName(HOST), LOOPBACK]
ROOT = issue("root", ca=True)


def leaf(by=ROOT, **options):
    return issue(HOST, by, **{"names": OURS} | options)


def under(middle, *, sent=True, trusted=ROOT):
    return presenting(leaf(middle), *[middle][:sent]), trusted


def alone(certificate):
    return presenting(certificate), certificate


def under_root(root):
    return presenting(leaf(root)), root


def only_tls_1_2(ciphers):
    context = presenting(leaf())
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(ciphers)
    return context, ROOT


def only_curve(curve):
    context = presenting(leaf())
    context.set_ecdh_curve(curve)
    return context, ROOT


def plain(**options):
    return presenting(leaf(**options)), ROOT


def since_the_year_1():
    root = issue("root", ca=True, key=ed25519.Ed25519PrivateKey.generate())
    made, key = leaf(root, since=36500 * DAY, until=36501 * DAY)
    signed = made.tbs_certificate_bytes
    edited = signed.replace(f"{made.not_valid_before_utc:%Y%m%d%H%M%S}".encode(), b"00010101000000")
    whole = made.public_bytes(serialization.Encoding.DER)
    pem = ssl.DER_cert_to_PEM_cert(whole.replace(signed, edited).replace(made.signature, root.key.sign(edited)))
    return presenting(SimpleNamespace(pem=pem.encode(), key=key)), root


MIDDLE = issue("middle", ROOT, ca=True)
ELSEWHERE = x509.NameConstraints([x509.DNSName("other.test")], None)
SERVERS = {
    "usual": lambda: under(MIDDLE),
    "RSA": lambda: plain(key=rsa.generate_private_key(65537, 2048)),
    "Ed25519": lambda: plain(key=ed25519.Ed25519PrivateKey.generate()),
    "P-521": lambda: plain(key=ec.generate_private_key(ec.SECP521R1())),
    "wildcard": lambda: plain(names=[x509.DNSName("*.harbour.test")]),
    "wildcard too high": lambda: plain(names=[x509.DNSName("*.test")]),
    "another name": lambda: plain(names=[x509.DNSName("other.test")]),
    "common name only": lambda: plain(names=()),
    "expired": lambda: plain(until=-60),
    "not yet valid": lambda: plain(since=DAY),
    "valid since the year 1": since_the_year_1,
    "for clients only": lambda: plain(extensions=[x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.CLIENT_AUTH])]),
    "unknown critical extension": lambda: plain(
        extensions=[x509.UnrecognizedExtension(x509.ObjectIdentifier("1.2.3.4"), b"\x05\x00")]
    ),
    "key not for signing": lambda: plain(extensions=[key_usage("data_encipherment")]),
    "self-signed, as openssl req makes it": lambda: alone(leaf(None, ca=True)),
    "self-signed leaf": lambda: alone(leaf(None)),
    "a stranger's root": lambda: (presenting(leaf(issue("root", ca=True))), ROOT),
    "intermediate not sent": lambda: under(MIDDLE, sent=False),
    "intermediate expired": lambda: under(issue("middle", ROOT, ca=True, until=-60)),
    "intermediate is no authority": lambda: under(issue("middle", ROOT)),
    "intermediate for other names": lambda: under(issue("middle", ROOT, ca=True, extensions=[ELSEWHERE])),
    "only the intermediate is trusted": lambda: under(MIDDLE, trusted=MIDDLE),
    "root expired": lambda: under_root(issue("root", ca=True, until=-60)),
    "root for other names": lambda: under_root(issue("root", ca=True, extensions=[ELSEWHERE])),
    "TLS 1.2": lambda: only_tls_1_2("ECDHE+AESGCM"),
    "TLS 1.2 with CBC only": lambda: only_tls_1_2("ECDHE-ECDSA-AES128-SHA256"),
    "P-256 only": lambda: only_curve("prime256v1"),
    "P-521 only": lambda: only_curve("secp521r1"),
}


@pytest.fixture
def serve(make_site, monkeypatch, tmp_path):
    def start(context, trusted=ROOT):
        (roots := tmp_path / "roots.pem").write_bytes(trusted.pem)
        monkeypatch.setenv("SSL_CERT_FILE", str(roots))
        site = make_site(tls=context)
        site.put(b"{}", "/")
        return site, f"https://{HOST}:{site.port}/"

    return start


@pytest.fixture
def libraries(monkeypatch):
    """Which one made each handshake."""
    used, choose = [], connections.Sending.begin_handshake

    def noting(*arguments, **options):
        connection = choose(*arguments, **options)
        used.append("openssl" if isinstance(connection, ssl.SSLObject) else "rustls")
        return connection

    monkeypatch.setattr(connections.Sending, "begin_handshake", noting)
    return used


def refusal_by_python(site):
    context = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])
    with socket.create_connection((site.host, site.port)) as connection:
        try:
            context.wrap_socket(connection, server_hostname=HOST).close()
        except ssl.SSLCertVerificationError as error:
            return f"certificate error: {error.verify_message}"
        except ssl.SSLError:
            return "TLS failed"
    return ""


def vetted(certificate):
    root = ssl.PEM_cert_to_DER_cert(Path(os.environ["SSL_CERT_FILE"]).read_text())
    return f"{digest_of(certificate)} {digest_of(root)}"


def knowing(site, url):
    """A fetcher that has met this server's certificate before."""
    fetcher = pretending(NAMES)
    shown = ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate((site.host, site.port)))
    fetcher.recall_certificate(url, vetted(shown))
    return fetcher


@pytest.mark.parametrize("kind", SERVERS)
@pytest.mark.parametrize("history", ["none", "another certificate", "the same certificate"])
async def test_a_server_is_reached_exactly_if_python_reaches_it(serve, kind, history):
    site, url = serve(*SERVERS[kind]())
    expected = refusal_by_python(site)
    # What only OpenSSL finds wrong with a certificate, it found at their first meeting.
    met = history == "the same certificate" and kind != "key not for signing"
    async with knowing(site, url) if met else pretending(NAMES) as fetcher:
        if history == "another certificate":
            fetcher.recall_certificate(url, vetted(b"another"))
        if expected:
            with pytest.raises(FetchError) as failure:
                await fetcher.get(url)
            assert (str(failure.value)[: len(expected)], site.requests) == (expected, [])
        else:
            assert ((await fetcher.get(url)).body, len(site.requests)) == (b"{}", 1)


async def test_rustls_makes_only_the_handshakes_of_reads_with_a_certificate_that_openssl_accepted(serve, libraries):
    site, url = serve(*plain())
    site.put(b"{}", "/", headers={"Connection": "close"})
    async with pretending(NAMES) as fetcher:
        for site.tls in [presenting(leaf())] * 2 + [presenting(leaf())] * 2:
            await fetcher.get(url)
        await fetcher.request("POST", url, headers={}, body=b"1")
    assert libraries == ["openssl", "rustls", "rustls", "openssl", "rustls", "openssl"]
    assert len(site.requests) == 5


def test_the_next_process_knows_the_certificate_too(serve, libraries, registry):
    site, _ = serve(*plain())
    registry.peers.add(site.put(card_v1()), "desk", Settings())
    libraries.clear()
    registry.peers.poll()
    assert libraries == ["rustls"]


async def test_a_server_that_needs_openssl_is_remembered(serve, libraries):
    site, url = serve(*plain(names=()))
    site.put(b"{}", "/", headers={"Connection": "close"})
    async with knowing(site, url) as fetcher:
        for _ in range(3):
            await fetcher.get(url)
    assert libraries == ["rustls", "openssl", "openssl", "openssl"]


async def test_an_outage_does_not_move_a_server_to_openssl(serve, libraries):
    site, url = serve(*plain())
    site.fallback = lambda *_: None
    async with knowing(site, url) as fetcher:
        with pytest.raises(FetchError):
            await fetcher.get(url + "lost")
        await fetcher.get(url)
    assert libraries == ["rustls", "openssl", "rustls"]


@pytest.mark.parametrize("how", ["drops", "resets"])
async def test_a_firewall_that_cannot_bear_the_first_greeting(serve, libraries, monkeypatch, how):
    monkeypatch.setattr(connections, "SILENCE", 0.02)
    site, _ = serve(*plain())

    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)

    async def firewall(reader, writer):
        if len(libraries) > 1:
            far_reader, far_writer = await asyncio.open_connection(site.host, site.port)
            back = asyncio.create_task(copy(far_reader, writer))
            await copy(reader, far_writer)
            back.cancel()
            far_writer.close()
        elif how == "drops":
            await reader.read()
        else:
            await reader.read(1)
        writer.transport.abort()

    async with await asyncio.start_server(firewall, site.host, 0) as server:
        url = f"https://{HOST}:{server.sockets[0].getsockname()[1]}/"
        async with knowing(site, url) as fetcher:
            assert (await fetcher.get(url)).body == b"{}"
    assert libraries == ["rustls", "openssl"]


async def test_a_very_long_certificate_is_read_within_a_short_time_limit(serve):
    site, url = serve(*plain(names=OURS + [x509.DNSName(f"customer-{n}.agents.harbour.test") for n in range(900)]))
    async with knowing(site, url) as fetcher:
        assert (await fetcher.get(url, Access(timeout=2))).body == b"{}"


async def test_a_filter_that_turns_away_rustls_is_asked_with_openssl(serve, libraries):
    site, url = serve(*plain())
    site.pages["/"] = lambda *_: Page(b"{}", 403 if libraries[-1] == "rustls" else 200, {"Connection": "close"})
    async with knowing(site, url) as fetcher:
        assert [(await fetcher.get(url)).body for _ in range(2)] == [b"{}"] * 2
    assert libraries == ["rustls", "openssl", "openssl"]


def as_client(url, folder, certificate):
    key = certificate.key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "client.pem").write_bytes(certificate.pem + key)
    (folder / "ca.pem").write_bytes(MIDDLE.pem)
    return Access(origin=url.rstrip("/"), ca=str(folder / "ca.pem"), cert=str(folder / "client.pem"))


def asking_for_a_certificate():
    context = presenting(leaf())
    context.load_verify_locations(cadata=ROOT.pem.decode())
    context.verify_mode = ssl.CERT_OPTIONAL
    return context


async def test_a_client_certificate_is_always_presented_by_openssl_which_completes_its_chain(
    serve, libraries, tmp_path
):
    site, url = serve(asking_for_a_certificate())
    site.pages["/"] = lambda _, handler: Page(str(handler.connection.getpeercert()["subject"]).encode())
    async with knowing(site, url) as fetcher:
        assert b"planner" in (await fetcher.get(url, as_client(url, tmp_path, issue("planner", MIDDLE)))).body
    assert libraries == ["openssl"]


async def test_a_proxy_is_not_shown_the_client_certificate(serve, make_site, monkeypatch, tmp_path):
    site, url = serve(asking_for_a_certificate())
    proxy = act_as_proxy(make_site(tls=asking_for_a_certificate()), site)
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    async with pretending(NAMES) as fetcher:
        await fetcher.get(url, as_client(url, tmp_path, issue("planner", ROOT)))
        assert [bool(each.connections[0].getpeercert()) for each in (proxy, site)] == [False, True]


def test_a_large_body_is_whole_though_the_server_closed_before_it_was_read(serve, monkeypatch):
    site, url = serve(*plain())
    site.put(body := os.urandom(790_000), "/", headers={"Connection": "close"})

    async def late(*arguments, **options):
        await asyncio.sleep(0.2)
        return await finish(*arguments, **options)

    monkeypatch.setattr("cardwatch.net.fetch.finish", late)

    async def fetch():
        async with pretending(NAMES) as fetcher:
            return (await fetcher.get(url)).body

    assert run(fetch()) == body


@pytest.mark.parametrize("length_given", [True, False])
def test_a_large_body_arrives_whole_on_the_engines_loop(serve, libraries, length_given):
    site, url = serve(*plain())
    body = os.urandom(1_000_000)

    def until_closed(_, handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + body)

    site.pages["/"] = Page(body) if length_given else until_closed

    async def fetch():
        async with knowing(site, url) as fetcher:
            return [(await fetcher.get(url)).body for _ in range(3)]

    assert run(fetch()) == [body] * 3
    assert set(libraries) == {"rustls"}


@pytest.mark.parametrize("names", [OURS, ()])
async def test_through_a_proxy_that_speaks_tls_itself(serve, make_site, monkeypatch, names):
    site, url = serve(*plain(names=names, until=9 * DAY))
    proxy = act_as_proxy(make_site(tls=presenting(leaf())), site)
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    async with knowing(site, url) as fetcher:
        reply = await fetcher.get(url)
    assert reply.certificate.expires == pytest.approx(time.time() + 9 * DAY, abs=60)


async def test_a_kept_connection_does_not_hide_a_replaced_certificate_for_long(serve, monkeypatch):
    site, url = serve(*plain())
    async with pretending(NAMES) as fetcher:
        await fetcher.get(url)
        site.tls = presenting(leaf(issue("stranger", ca=True)))
        await fetcher.get(url)
        monkeypatch.setattr(connections, "LONGEST_TRUST", 0)
        with pytest.raises(FetchError, match="certificate error"):
            await fetcher.get(url)


async def test_a_kept_connection_does_not_hide_an_overdue_renewal(serve, monkeypatch):
    monkeypatch.setattr(connections, "_TRUST_IF_OVERDUE", 0)
    site, url = serve(*plain(until=DAY))
    async with pretending(NAMES) as fetcher:
        await fetcher.get(url)
        site.tls = presenting(leaf())
        assert (await fetcher.get(url)).certificate.expires > time.time() + 2 * DAY


@pytest.mark.parametrize("ending", ["leaf", "root"])
async def test_a_certificate_that_expires_while_we_watch(serve, monkeypatch, ending):
    root = issue("root", ca=True, until=2 if ending == "root" else DAY)
    site, url = serve(presenting(leaf(root, until=2 if ending == "leaf" else DAY)), root)
    if ending == "root":
        monkeypatch.setattr(connections, "LONGEST_TRUST", 0)
    async with knowing(site, url) as fetcher:
        await fetcher.get(url)
        await asyncio.sleep(3.05 - time.time() % 1)
        with pytest.raises(FetchError, match=r"certificate has expired$"):
            await fetcher.get(url)


async def test_connections_are_kept_only_for_a_server_that_keeps_them(site, make_site, fetcher, monkeypatch):
    closing = make_site()
    urls = site.put(b"{}", "/"), closing.put(b"{}", "/", headers={"Connection": "close"})
    for url in urls:
        await fetcher.get(url)
    monkeypatch.setattr(slots, "_SOON", -1)
    for url in urls * 5:
        await fetcher.get(url)
    assert len(site.connections) == 1
    assert [each.headers.get("connection") for each in closing.requests][-3:] == ["close"] * 3
    closing.put(b"{}", "/")
    for _ in range(60):
        await fetcher.get(urls[1])
    assert len(closing.connections) < 55


def test_requests_that_give_up_in_the_middle_of_their_handshakes_log_nothing(serve, caplog, monkeypatch):
    _, url = serve(*plain())
    shake = ssl.SSLObject.do_handshake
    monkeypatch.setattr(ssl.SSLObject, "do_handshake", lambda self: (time.sleep(0.002), shake(self)))
    monkeypatch.setattr(slots, "PER_ORIGIN", 40)

    async def hurry():
        async with pretending(NAMES) as fetcher:
            asking = (fetcher.get(url, Access(timeout=0.01 * number)) for number in range(1, 30))
            return await asyncio.gather(*asking, return_exceptions=True)

    assert "no complete reply within" in str(run(hurry())[0])
    assert caplog.records == []
