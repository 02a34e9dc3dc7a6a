"""A fleet as it is in the field: each agent has a host and a certificate of its own, and idle connections are closed.

Each has a P-256 certificate under an intermediate, as public authorities issue them. Hosts are loopback addresses
unless a `domain` is given, so nobody pays for a lookup. Sessions are as nginx has them by default: TLS 1.3 tickets that
last five minutes, which is longer than the usual interval.
"""

import contextlib
import json
import math
from collections import Counter, namedtuple
from pathlib import Path

import certifi
import trustme

from tests.benchmarks.fleet import nginx
from tests.benchmarks.measure import environment
from tests.support.servers import CARD, free_port

TOKEN_HOST = "127.0.0.1"
_MOST_CERTIFICATES = 2000  # nginx is slow to load more, so in a larger fleet neighbours share one
_HOSTS_OF_ONE_NGINX = 10_000  # each is a socket, and open files are limited
_TOKEN = "t" * 800  # the size of a JWT

_HTTP = """
log_format polls '$msec $server_addr $request_uri $status $connection_requests $ssl_session_reused "$ssl_curve"';
access_log {folder}/access.log polls; keepalive_timeout 2s;
ssl_protocols TLSv1.2 TLSv1.3; ssl_ecdh_curve X25519:prime256v1:secp384r1; ssl_session_tickets {tickets};
"""
_SERVER = """
server {{
    {listen} ssl_certificate {pem}; ssl_certificate_key {pem}; root {folder}/www;
    location = {card} {{ {lock} try_files /$server_addr.json =404; }}
    location = /jwks.json {{ try_files /$server_addr.keys.json =404; }}
}}
"""
_LOCK = "if ($refused) { return 401; }"
_REFUSED = f'map $http_authorization $refused {{ default 1; "~^Bearer {_TOKEN}$" 0; }}'
_TOKEN_SERVICE = """
server {{
    listen {place} ssl; ssl_certificate {pem}; ssl_certificate_key {pem};
    location = /token {{ return 200 '{{"access_token": "{token}", "token_type": "Bearer", "expires_in": 3600}}'; }}
}}
"""

Request = namedtuple("Request", "at host path status new_connection resumed curve")


def handshakes(requests):
    """How the connections of these requests were made, in words."""
    first = [each for each in requests if each.new_connection]
    curves = Counter(each.curve for each in first).most_common()
    shares = " and ".join(f"{count / len(first):.0%} {curve}" for curve, count in curves)
    return f"{sum(each.resumed for each in first) / len(first):.0%} resumed, {shares}"


def host(number):
    return f"127.{1 + number // 62_500}.{number // 250 % 250}.{number % 250 + 1}"


class Hosts:
    def __init__(self, folder, count, domain=""):
        self.folder, self.count, self.port = folder, count, free_port()
        self.ca, self.token_url = folder / "ca.pem", f"https://{TOKEN_HOST}:{self.port}/token"
        self.domain, self.servers = domain, []
        folder.chmod(0o755)
        (folder / "www").mkdir()
        root = trustme.CA()
        self.ca.write_bytes(Path(certifi.where()).read_bytes() + root.cert_pem.bytes())  # the usual roots take memory
        issuer, sharing = root.create_child_ca(), math.ceil(count / _MOST_CERTIFICATES)
        self._groups = [list(map(host, range(n, min(n + sharing, count)))) for n in range(0, count, sharing)]
        for group in [*self._groups, [TOKEN_HOST]]:
            names = [each if each == TOKEN_HOST else self.name(each) for each in group]
            issuer.issue_cert(*names).private_key_and_cert_chain_pem.write_to_path(self._pem(group[0]))

    def _pem(self, first_host):
        return self.folder / f"{first_host}.pem"

    def name(self, address):
        return f"host-{address.replace('.', '-')}.{self.domain}" if self.domain else address

    def origin(self, number):
        return f"https://{self.name(host(number))}:{self.port}"

    def urls(self):
        return [self.origin(number) + CARD for number in range(self.count)]

    def environment(self, home):
        return environment(home, SSL_CERT_FILE=self.ca, CLIENT_SECRET="secret")

    def put(self, number, document, suffix="json"):
        draft = self.folder / "draft"
        draft.write_text(json.dumps(document))
        draft.chmod(0o644)
        draft.replace(self.folder / "www" / f"{host(number)}.{suffix}")

    def _server(self, group, locked):
        listen = " ".join(f"listen {each}:{self.port} ssl;" for each in group)
        lock = _LOCK if locked else ""
        return _SERVER.format(listen=listen, pem=self._pem(group[0]), folder=self.folder, card=CARD, lock=lock)

    @contextlib.contextmanager
    def served(self, *, tickets=True, locked=False):
        """With `locked`, cards are served only for the token service's token."""
        common = _HTTP.format(folder=self.folder, tickets="on" if tickets else "off") + _REFUSED
        tokens = _TOKEN_SERVICE.format(place=f"{TOKEN_HOST}:{self.port}", pem=self._pem(TOKEN_HOST), token=_TOKEN)
        step = _HOSTS_OF_ONE_NGINX // len(self._groups[0])
        with contextlib.ExitStack() as stack:
            self.servers = []
            for first in range(0, len(self._groups), step):
                groups = self._groups[first : first + step]
                http = common + ("" if first else tokens) + "".join(self._server(each, locked) for each in groups)
                self.servers.append(stack.enter_context(nginx(self.folder, http, self.port, groups[-1][-1])))
            yield

    def requests(self):
        """All that nginx has answered since `forget_requests`."""
        lines = map(str.split, (self.folder / "access.log").read_text().split("\n")[:-1])
        return [
            Request(float(at), address, path, int(status), nth == "1", reused == "r", curve.strip('"'))
            for at, address, path, status, nth, reused, curve in lines
        ]

    def forget_requests(self):
        (self.folder / "access.log").write_text("")
