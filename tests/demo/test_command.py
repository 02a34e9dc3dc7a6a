"""`cardwatch demo` on a real terminal."""

import contextlib
import fcntl
import os
import pty
import select
import signal
import struct
import termios
from pathlib import Path

import pytest

from cardwatch import Registry
from tests.support.commands import eventually

pytestmark = pytest.mark.skipif(not Path("/proc/self/environ").exists(), reason="finds processes through /proc")


def processes_using(folder):
    found = []
    for each in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            found += [each.parent.name] if f"TMPDIR={folder}".encode() in each.read_bytes() else []
    return found


def take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


@pytest.mark.parametrize(("ending", "code"), [("ctrl+c", 0), ("SIGTERM", 143), ("hang up", 129)])
def test_it_shows_a_break_and_leaves_nothing_behind(cardwatch, tmp_path, home, site, ending, code):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    keyboard, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 30, 120, 0, 0))
    process = cardwatch.start(
        "demo",
        env={"TMPDIR": str(scratch), "TERM": "xterm-256color", "http_proxy": site.url},
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
        start_new_session=True,
        preexec_fn=take_terminal,
    )
    os.close(terminal)
    shown = bytearray()

    def screen():
        with contextlib.suppress(OSError):
            while select.select([keyboard], [], [], 0)[0] and (chunk := os.read(keyboard, 65536)):
                shown.extend(chunk)
        return shown

    eventually(lambda: b"shipping" in screen() and b"breaking" in shown, 60)
    with Registry(next(scratch.glob("*/demo")), read_only=True) as registry:
        eventually(lambda: screen() and registry.engine().address, 60)

    if ending == "ctrl+c":
        os.write(keyboard, b"\x03")
    elif ending == "SIGTERM":
        process.send_signal(signal.SIGTERM)
    else:
        os.close(keyboard)
    eventually(lambda: (ending == "hang up" or screen()) and process.poll() is not None, 60)
    if ending != "hang up":
        assert b"\x1b[?1049l" in screen() and b"Traceback" not in shown  # the terminal is given back
        os.close(keyboard)
    assert process.returncode == code
    eventually(lambda: not processes_using(scratch))
    assert not list(scratch.iterdir()) and not home.exists() and not site.requests


def test_without_a_terminal_it_says_so(cardwatch):
    assert "needs a terminal" in cardwatch("demo", code=2).err
