"""A program on a real pseudo-terminal, and what it draws there."""

import codecs
import contextlib
import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time

_STYLE = re.compile(r"\x1b\[[0-9;]*m")
_OTHER_ESCAPE = re.compile(r"\x1b\[[0-9;?<>$]*[A-Za-z]")


def _plain(output):
    """A jump of the cursor reads as a new line."""
    return _OTHER_ESCAPE.sub("\n", _STYLE.sub("", output))


class Terminal:
    def __init__(self, process, screen):
        self.process, self._screen = process, screen
        self._decode = codecs.getincrementaldecoder("utf-8")().decode
        self._output = []

    @property
    def drawn(self):
        return _plain("".join(self._output))

    def _read(self, patience):
        """Takes in all that is waiting, and says whether there was any."""
        before = len(self._output)
        while select.select([self._screen], [], [], patience if len(self._output) == before else 0)[0]:
            self._output.append(self._decode(os.read(self._screen, 1 << 16)))
        return len(self._output) > before

    def wait_for(self, *patterns):
        """Until each has been drawn from now on."""
        start, deadline, plain = len(self._output), time.monotonic() + 40, ""
        while patterns := [each for each in patterns if not re.search(each, plain)]:
            assert time.monotonic() < deadline, f"the screen never showed {patterns}:\n{plain[-5000:]}"
            self._read(1)
            plain = _plain("".join(self._output[start:]))

    def settle(self, patience=0.12, seconds=3):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and self._read(patience):
            pass

    def press(self, keys, *patterns):
        os.write(self._screen, keys.encode())
        self.wait_for(*patterns)

    def seconds_to_draw(self, keys, *patterns):
        self.settle()
        started = time.perf_counter()
        self.press(keys, *patterns)
        return time.perf_counter() - started


@contextlib.contextmanager
def terminal(*command, env):
    screen, inner = pty.openpty()
    fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
    env = env | {"TERM": "xterm-256color", "COLUMNS": "200", "LINES": "50"}
    with subprocess.Popen(command, stdin=inner, stdout=inner, stderr=inner, env=env, start_new_session=True) as process:
        try:
            yield Terminal(process, screen)
        finally:
            process.kill()
    for descriptor in (screen, inner):
        os.close(descriptor)
