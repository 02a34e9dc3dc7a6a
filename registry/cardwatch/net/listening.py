"""Opening a port."""

import socket

from cardwatch.config import split_host_port
from cardwatch.errors import CardwatchError


def listen_on(address: str) -> tuple[socket.socket, str]:
    """A listening socket, and its HOST:PORT with the port that it really got."""
    host, port = split_host_port(address)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # TypeError: a host name that cannot be encoded
        cause = (getattr(error, "strerror", "") or str(error)).partition(" (while")[0].lower()
        raise CardwatchError(f"cannot listen on {address}: {cause}") from None
    return listener, f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
