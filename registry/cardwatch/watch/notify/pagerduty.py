"""PagerDuty's Events API v2. apprise reads the URL, but cannot acknowledge, so the events are posted from here.

The alerts that one message opens are one incident, which is resolved when the last of them ends.
"""

import asyncio
import json
from pathlib import Path

from apprise import Apprise
from apprise.plugins import pagerduty as plugin

from cardwatch.cards.document import JsonObject
from cardwatch.changes.rules import Level
from cardwatch.net.fetch import Fetcher
from cardwatch.watch.notify import prose, webhook
from cardwatch.watch.notify.destination import Destination
from cardwatch.watch.notify.pages import ENDINGS, Pages, ranks_in

_LONGEST_SUMMARY = 1024
_LONGEST_DETAILS = 20_000


def _severity(message: JsonObject) -> str:
    if message["event"] == "test":
        return "info"
    return "critical" if Level(message["level"]).at_least(Level.BREAKING) else "warning"


class _Service:
    def __init__(self, fetcher: Fetcher, destination: Destination) -> None:
        settings = Apprise.instantiate(destination.url)
        assert isinstance(settings, plugin.NotifyPagerDuty)
        self._fetcher, self._settings = fetcher, settings

    async def post(self, action: str, key: str, **members: object) -> None:
        event = {"routing_key": self._settings.integration_key, "event_action": action, "dedup_key": key, **members}
        url = plugin.PAGERDUTY_API_LOOKUP[self._settings.region_name]
        await webhook.post_json(self._fetcher, url, json.dumps(event).encode(), {})

    async def trigger(self, key: str, message: JsonObject) -> None:
        settings, title = self._settings, prose.title(message)
        summary = f"{title}\n{prose.body(message, _LONGEST_SUMMARY - len(title) - 1)}"
        named = {"component": settings.component, "group": settings.group, "class": settings.class_id}
        payload = {
            "summary": summary[:_LONGEST_SUMMARY],
            "source": settings.source,
            "severity": settings.severity or _severity(message),
            "timestamp": message["at"],
            **{name: value for name, value in named.items() if value},
            "custom_details": {"agent": message["agent"], "alerts": prose.body(message, _LONGEST_DETAILS)}
            | settings.details,
        }
        links = [{"href": settings.click}] if settings.click else []
        await self.post("trigger", key, payload=payload, client="cardwatch", links=links)


async def send(fetcher: Fetcher, destination: Destination, state_file: Path, message: JsonObject) -> None:
    """Safe to repeat after any failure: an incident is noted before it is triggered, and forgotten once resolved."""
    service, spare_key = await asyncio.to_thread(_Service, fetcher, destination), f"cardwatch-{message['id']}"
    if message["event"] == "test":
        await service.trigger(spare_key, message)
        await service.post("resolve", spare_key)
        return
    pages = await asyncio.to_thread(Pages.load, state_file)
    if message["event"] == "alert":
        if message["id"] not in pages.unsent:
            pages.unsent[message["id"]] = pages.open(ranks_in(message, "alerts"), spare_key)
            await asyncio.to_thread(pages.save, state_file)
        for key in pages.unsent.pop(message["id"]):
            if pages.alerts.get(key):  # a later message may have passed this one, and ended it
                await service.trigger(key, message)
    for key in pages.acknowledge(ranks_in(message, "acknowledged")):
        await service.post("acknowledge", key)
    for key in pages.end(ranks_in(message, *ENDINGS)):
        await service.post("resolve", key)
    await asyncio.to_thread(pages.save, state_file)
