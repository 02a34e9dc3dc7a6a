"""How far inward an address that a peer supplied may point."""

from enum import IntEnum
from functools import lru_cache
from ipaddress import IPv6Address, ip_address, ip_network

from cardwatch.cards.urls import as_ip

LARGEST_FLEET = 120_000
"""Peers are polled in turn, so a cache that is smaller than the fleet would never be hit."""

_NAT64 = ip_network("64:ff9b::/96")
_CLOUD_METADATA = tuple(map(ip_address, ("fd00:ec2::254", "100.100.100.200", "168.63.129.16")))


class Reach(IntEnum):
    """Of an address: how private it is. As a limit: the most private address allowed."""

    PUBLIC = 0
    PRIVATE = 1
    LOOPBACK = 2
    TYPED = 3  # link-local and the like: only an address that the operator typed may go there

    @property
    def passed_on(self) -> "Reach":
        """The limit for addresses supplied by a peer that was reached here."""
        return Reach.PRIVATE if self == Reach.TYPED else self

    @property
    def word(self) -> str:
        return "link-local" if self == Reach.TYPED else self.name.lower()


@lru_cache(maxsize=LARGEST_FLEET)
def reach_of(ip: str) -> Reach:
    address = as_ip(ip.partition("%")[0])
    if isinstance(address, IPv6Address):
        address = ip_address(int(address) & 0xFFFFFFFF) if address in _NAT64 else address.sixtofour or address
    if address is None or address.is_link_local or address.is_multicast or address in _CLOUD_METADATA:
        return Reach.TYPED
    if address.is_loopback or address.is_unspecified:
        return Reach.LOOPBACK
    # Reserved and site-local IPv6 ranges count as global to `ipaddress`, though no public server is in them.
    inner = not address.is_global or address.is_reserved or getattr(address, "is_site_local", False)
    return Reach.PRIVATE if inner else Reach.PUBLIC
