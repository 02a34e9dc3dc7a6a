"""The first row of `origins` with a name for each host, so that every poll also pays the system's lookup.

It runs in namespaces of its own, where loopback is the only network and resolv.conf names our own name server.
"""

import socketserver
import subprocess
import sys
import threading
from pathlib import Path

import dns.message
import dns.rdatatype
import dns.rrset

from tests.benchmarks.hosts import Hosts
from tests.benchmarks.measure import report, setting
from tests.benchmarks.origins import compare

_APART = ["unshare", "--map-root-user", "--mount", "--net", "sh", "-c"]
_SET_UP = 'PATH="$PATH:/usr/sbin" && ip link set lo up && mount --bind "$0" /etc/resolv.conf && exec "$@"'
_INTERVAL = 12.0  # longer than the engine keeps an address for new connections, as the usual interval is


def run(folder):
    (resolver := folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    apart = [*_APART, _SET_UP, resolver]
    if subprocess.run([*apart, "true"], capture_output=True).returncode:
        report("hosts with names", "skipped", "it needs `ip`, and the right to make user namespaces")
        return
    subprocess.run([*apart, sys.executable, "-m", __name__, folder], check=True)


class _NameServer(socketserver.BaseRequestHandler):
    """A host's name spells its address."""

    def handle(self):
        wire, connection = self.request
        response = dns.message.make_response(dns.message.from_wire(wire), recursion_available=True)
        (question,) = response.question
        if question.rdtype == dns.rdatatype.A:
            address = ".".join(question.name[0].decode().split("-")[1:])
            response.answer.append(dns.rrset.from_text(question.name, 60, "IN", "A", address))
        connection.sendto(response.to_wire(), self.client_address)


if __name__ == "__main__":
    threading.Thread(target=socketserver.UDPServer(("127.0.0.1", 53), _NameServer).serve_forever, daemon=True).start()
    hosts = Hosts(Path(sys.argv[1]), setting("PEERS", 2000), domain="harbour.test")
    compare(hosts, ["plain"], setting("INTERVAL", _INTERVAL), setting("ROUNDS", 1))
