"""Commands for the channels that alerts are sent to."""

from dataclasses import asdict
from typing import Annotated

import typer

from cardwatch.text import plural
from cardwatch_tui.cli.base import AsJson, argument, group, open_registry, option
from cardwatch_tui.cli.output import complain, remark, say, say_json, say_table

notify = group("Send alerts to a webhook, chat, e-mail or a pager.")

ChannelId = Annotated[int, argument("ID", "A channel's id, as `cardwatch notify list` shows it.")]


@notify.command()
def add(
    url: Annotated[
        str, argument("URL", "An http(s) URL for a JSON POST, or an apprise URL. Also as env:VAR or file:PATH.")
    ],
    level: Annotated[
        str, option("Send every alert from this level up, in place of the defaults.", "--level", metavar="LEVEL")
    ] = "",
    labels: Annotated[
        list[str] | None, option("Send only for agents with this label; repeatable.", "--label", metavar="LABEL")
    ] = None,
    secret: Annotated[
        str, option("Sign each POST with this HMAC secret. Also as file:PATH.", "--secret", metavar="env:VAR")
    ] = "",
    name: Annotated[str, option("What to call it in lists and logs.", "--name", metavar="TEXT")] = "",
    as_json: AsJson = False,
) -> None:
    """Send alerts and recoveries there from now on."""
    with open_registry() as registry:
        channel = registry.notifications.add(url, level=level, labels=labels or (), secret=secret, name=name)
    if as_json:
        say_json([asdict(channel)])
    else:
        say(f"channel {channel.id}: {channel.display}; try it with `cardwatch notify test {channel.id}`")


@notify.command("list")
def list_channels(as_json: AsJson = False) -> None:
    """List the channels, with how many messages wait for each and why. URLs are never shown."""
    with open_registry() as registry:
        channels = registry.notifications.channels()
    if as_json:
        say_json(map(asdict, channels))
    elif channels:
        rows = ((c.id, c.display, c.level or "default", ", ".join(c.labels), c.waiting, c.problem) for c in channels)
        say_table(("ID", "CHANNEL", "LEVEL", "LABELS", "WAITING", "PROBLEM"), rows)
    else:
        remark("no channels; add one with `cardwatch notify add URL`")


@notify.command()
def remove(channel_id: ChannelId) -> None:
    """Forget a channel, its URL and the messages that wait for it."""
    with open_registry() as registry:
        registry.notifications.remove(channel_id)
    say(f"removed channel {channel_id}")


@notify.command()
def discard(channel_id: ChannelId) -> None:
    """Give up on the messages that wait for a channel, and keep the channel."""
    with open_registry() as registry:
        say(f"discarded {plural(registry.notifications.discard(channel_id), 'message')}")
        if kept := sum(each.waiting for each in registry.notifications.channels() if each.id == channel_id):
            remark(f"note: kept {plural(kept, 'message')}, or an open incident would never end")


@notify.command()
def test(
    channel_id: Annotated[int | None, argument("[ID]", "One channel; all if left out.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send a sample now. Exits 2 if a channel did not take it."""
    with open_registry() as registry:
        results = registry.notifications.test(channel_id)
    if as_json:
        say_json(map(asdict, results))
    for result in results:
        if result.problem:
            complain(f"channel {result.id} ({result.display}): {result.problem}")
        elif not as_json:
            say(f"channel {result.id} ({result.display}): sent")
    raise typer.Exit(2 if any(result.problem for result in results) else 0)
