"""Blocks every connection and name lookup that would leave loopback. The suite puts it into each process it starts."""

import ipaddress
import socket
import sys

DNS_PORT = 53
LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")


def _is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in ("localhost", "localhost.")
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def check(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg") and isinstance(arguments[1], tuple):
        host, port = arguments[1][:2]
        # A name server on loopback's port 53 is the machine's own, and asks the world.
        if not _is_loopback(host) or port == DNS_PORT:
            raise PermissionError(1, f"the test suite may not reach {host}:{port}")
    elif event in LOOKUPS and arguments[0] is not None and not _is_loopback(arguments[0]):
        raise socket.gaierror(socket.EAI_NONAME, f"the test suite may not look up {arguments[0]}")


sys.addaudithook(check)
