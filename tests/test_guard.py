"""The suite's own fence. The events are raised by hand, so nothing is ever sent."""

import subprocess
import sys

import pytest

OUTWARD = [
    ("socket.connect", None, ("192.0.2.1", 443)),
    ("socket.sendto", None, ("127.0.0.53", 53)),
    ("socket.getaddrinfo", "harbour.test", 443),
]


@pytest.mark.parametrize("event", OUTWARD)
def test_nothing_leaves_loopback(event):
    with pytest.raises(OSError, match="the test suite may not"):
        sys.audit(*event)


def test_the_fence_stands_in_child_processes_too():
    child = subprocess.run(
        [sys.executable, "-c", f"import sys; sys.audit(*{OUTWARD[0]})"], capture_output=True, text=True
    )
    assert "the test suite may not" in child.stderr
