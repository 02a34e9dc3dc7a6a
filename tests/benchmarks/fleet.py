"""Generated cards, served by a real nginx from many TLS origins on loopback."""

import contextlib
import json
import os
import random
import resource
import shutil
from dataclasses import dataclass
from pathlib import Path

import trustme

from tests.benchmarks.measure import CARDWATCH, environment, process_seconds, serving
from tests.support.cards import card_v03, card_v1, skill
from tests.support.servers import CARD

FIRST_PORT = 21_000
_VERBS = [
    "quote",
    "book",
    "cancel",
    "track",
    "audit",
    "translate",
    "summarise",
    "refund",
    "verify",
    "schedule",
    "rank",
    "extract",
]
_NOUNS = [
    "invoice",
    "parcel",
    "contract",
    "crossing",
    "ticket",
    "claim",
    "order",
    "report",
    "booking",
    "ledger",
    "sample",
    "shift",
]


def generated_card(number, skills=4, **members):
    """About 2 kB with four skills, near the median of real cards; half are 1.0 and half 0.3."""
    pick = random.Random(number)

    def generated_skill(index):
        verb, noun = pick.choice(_VERBS), pick.choice(_NOUNS)
        description = f"Takes one {noun} and will {verb} it, " + " ".join(pick.choices(_VERBS + _NOUNS, k=20))
        return skill(
            f"{verb}-{noun}-{index}", description=description, tags=[verb, noun], examples=[f"{verb} my {noun}"]
        )

    identity = {"name": f"Agent {number}", "provider": {"organization": "Harbour", "url": "https://harbour.test"}}
    layout = card_v1 if number % 2 else card_v03
    return layout(
        *map(generated_skill, range(skills)), endpoint=f"https://a{number}.harbour.test/a2a", **identity | members
    )


@dataclass
class Fleet:
    folder: Path
    origins: int
    cards: int

    @property
    def ca(self):
        return self.folder / "ca.pem"

    def put(self, number, card):
        path = self.folder / "www" / f"{number}.json"
        path.write_text(json.dumps(card))
        path.chmod(0o644)

    def url(self, peer):
        """Peers beyond the number of cards have addresses of their own for the same files."""
        return f"https://127.0.0.1:{FIRST_PORT + peer % self.origins}/{peer // self.cards}/{peer % self.cards}{CARD}"

    def url_list(self, peers):
        path = self.folder / f"urls-{peers}.txt"
        path.write_text("\n".join(map(self.url, range(peers))))
        return path

    def environment(self, home):
        return environment(home, SSL_CERT_FILE=self.ca)

    def enrol(self, home, peers):
        """Import and sweep once. Returns the time that each took."""
        env = self.environment(home)
        return process_seconds(CARDWATCH, "import", self.url_list(peers), env=env), process_seconds(
            CARDWATCH, "poll", env=env
        )


_NGINX = """
daemon off; pid {files}.pid; error_log {files}.log; master_process off; {user}
events {{ worker_connections 15000; }}
http {{ default_type application/json; {temporary} {http} }}
"""
_SHARED_ORIGINS = """
access_log off; keepalive_requests 100000;
server {{
    {listen}
    ssl_certificate {folder}/server.pem; ssl_certificate_key {folder}/server.pem; ssl_protocols TLSv1.2 TLSv1.3;
    location ~ ^/\\d+/(\\d+)/ {{ alias {folder}/www/$1.json; }}
}}
"""


def nginx(folder, http, port, host="127.0.0.1"):
    """Serves an `http` block, from when it listens at the given place, which should be its last."""
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    assert program, "the benchmark needs nginx (on Debian: apt-get install nginx-light)"
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 20_000), hard))
    user = "" if os.getuid() else "user root;"  # a user namespace has no other
    files = folder / f"nginx-{host}"
    temporary = " ".join(f"{use}_temp_path {folder};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    Path(f"{files}.conf").write_text(_NGINX.format(files=files, user=user, temporary=temporary, http=http))
    return serving(program, "-e", f"{files}.log", "-c", f"{files}.conf", host=host, port=port, stderr=None)


@contextlib.contextmanager
def served_fleet(folder, origins=500, cards=10_000):
    fleet = Fleet(folder, origins, cards)
    folder.chmod(0o755)
    (folder / "www").mkdir()
    for number in range(cards):
        fleet.put(number, generated_card(number))
    authority = trustme.CA()
    authority.cert_pem.write_to_path(fleet.ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    listen = " ".join(f"listen 127.0.0.1:{FIRST_PORT + origin} ssl;" for origin in range(origins))
    with nginx(folder, _SHARED_ORIGINS.format(folder=folder, listen=listen), FIRST_PORT + origins - 1):
        yield fleet
