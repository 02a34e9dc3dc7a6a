"""Channels that alerts are sent to."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

from cardwatch.cards.document import JsonObject
from cardwatch.changes.change import change
from cardwatch.errors import CardwatchError, Do, See
from cardwatch.net.access import parse_reference, read_secret
from cardwatch.operations.context import Operations
from cardwatch.store.alerts import Alert
from cardwatch.store.outbox import Channel
from cardwatch.text import nearest, shorten, visible
from cardwatch.watch.messages import message
from cardwatch.watch.notify.destination import Destination, Undelivered
from cardwatch.watch.notify.pages import Pages

LEVELS = ("security", "breaking", "review", "operational")
_WAIT_FOR_ANOTHER_DELIVERY = 30


@dataclass(frozen=True)
class ChannelStatus:
    """Safe to show: it holds nothing of the URL but the name of the service or the end of the host."""

    id: int
    kind: str  # webhook or apprise
    display: str
    level: str  # empty for the defaults
    labels: tuple[str, ...]  # empty for all agents
    waiting: int
    problem: str  # why the oldest message has not arrived


def _revealed(text: str) -> str:
    """A secret, given as it is, or as env:VAR or file:PATH to keep it out of the shell's history."""
    if text.startswith(("env:", "file:")):
        return read_secret(parse_reference(text))
    if not text.strip().isprintable():
        raise CardwatchError("a URL or a secret must be one line of text")
    return text.strip()


def _sample(now: float) -> JsonObject:
    found = change("skill-removed", "skills/sample", "this is a test; nothing has changed", "sample")
    return message("example", (), now, alert=[Alert(0, None, "example", found, opened_at=now)]) | {"event": "test"}


class Notifications(Operations):
    def channels(self) -> list[ChannelStatus]:
        backlog = self._store.outbox.backlog()
        return [
            ChannelStatus(c.id, c.kind, c.display, c.level, tuple(c.labels), *backlog.get(c.id, (0, "")))
            for c in self._store.outbox.channels()
        ]

    def _status(self, id_: int) -> ChannelStatus:
        return next(status for status in self.channels() if status.id == id_)

    def _find(self, id_: int) -> Channel:
        for channel in self._store.outbox.channels():
            if channel.id == id_:
                return channel
        raise CardwatchError(f"no channel {id_} in {self._context.home.path}", See("notify list"))

    def add(
        self, url: str, *, level: str = "", labels: Iterable[str] = (), secret: str = "", name: str = ""
    ) -> ChannelStatus:
        """Send alerts there from now on. Adding the very same channel again changes nothing."""
        from cardwatch.watch.notify.sender import describe

        if level and level not in LEVELS:
            hint = nearest(level, LEVELS)
            raise CardwatchError(f"'{shorten(level)}' is not a level that alerts{hint}; use {', '.join(LEVELS)}")
        destination = Destination(_revealed(url), _revealed(secret))
        kind, display = describe(destination)
        wanted = Channel(0, kind, visible(name) or display, "", level, sorted({*map(str.strip, labels)} - {""}))
        return self._status(self._saved(wanted, destination))

    def _saved(self, wanted: Channel, destination: Destination) -> int:
        keys = self._context.home.keys
        with self._store.transaction():
            for known in self._store.outbox.channels():
                with contextlib.suppress(Undelivered):
                    alike = known._replace(id=0, secret_file="") == wanted
                    if alike and Destination.load(keys / known.secret_file) == destination:
                        return known.id
            return self._store.outbox.add_channel(wanted._replace(secret_file=destination.save(keys)))

    def remove(self, id_: int) -> None:
        """Its URL and the messages that wait for it go too."""
        path = self._context.home.keys / self._find(id_).secret_file
        self._store.outbox.remove_channel(id_)
        try:
            path.unlink(missing_ok=True)
            Pages.beside(path).unlink(missing_ok=True)
        except OSError as error:
            raise CardwatchError(f"the channel is gone, but not {path}: {error.strerror}; delete it") from None

    def discard(self, id_: int) -> int:
        """Give up on the messages that wait for a channel. Returns how many were dropped.

        A pager's incident would stay open for good without its end, so that much of a message is kept.
        """
        channel, outbox = self._find(id_), self._store.outbox
        with self._store.transaction():
            waiting = outbox.discard(channel.id)
            pages = Pages.load(Pages.beside(self._context.home.keys / channel.secret_file))
            kept = list(filter(pages.is_ended_by, waiting))
            for each in kept:
                outbox.post(channel.id, each | {"event": "closed"})
        return len(waiting) - len(kept)

    def test(self, id_: int | None = None) -> list[ChannelStatus]:
        """Send a sample to one channel or to all, now. A result's `problem` is empty if it arrived."""
        from cardwatch.watch.notify.sender import send_to_each

        self._store.database.ensure_writable()
        channels = self._store.outbox.channels() if id_ is None else [self._find(id_)]
        if not channels:
            raise CardwatchError(
                f"no channel in {self._context.home.path}", Do("notify add", "URL", purpose="to add one")
            )
        keys, sample = self._context.home.keys, _sample(self._context.now())
        problems = self._context.online(lambda fetcher: send_to_each(fetcher, keys, channels, sample))
        return [replace(self._status(each.id), problem=problems[each.id]) for each in channels]

    def deliver(self) -> list[ChannelStatus]:
        """Send what waits, once, unless an engine is there to do it. Returns the channels that failed."""
        context, outbox = self._context, self._store.outbox
        if context.read_only or context.engine().running:
            return []
        if not outbox.channels_with_messages():
            return []
        from filelock import FileLock, Timeout

        from cardwatch.watch.notify.sender import Sender

        with (
            contextlib.suppress(Timeout),
            FileLock(context.home.lock("delivery"), timeout=_WAIT_FOR_ANOTHER_DELIVERY),
        ):
            context.online(lambda fetcher: Sender(outbox, context.home.keys, fetcher).deliver_once())
        return [status for status in self.channels() if status.problem]
