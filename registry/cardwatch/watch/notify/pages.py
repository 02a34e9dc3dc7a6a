"""Which alerts each open incident of a pager stands for. It is kept in a file beside the channel's URL."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cardwatch.cards.document import JsonObject
from cardwatch.changes.rules import Level
from cardwatch.system.files import write_atomically
from cardwatch.watch.notify.destination import Undelivered

ENDINGS = ("recovered", "closed", "accepted")  # the lists of a message whose alerts are over
_LEAST = len(Level)  # the rank of an alert that did not fit into its message


def ranks_in(message: JsonObject, *lists: str) -> dict[str, int]:
    """By dedup key. A message that an earlier release queued has no keys."""
    ranks = {}
    for name in lists:
        for alert in message.get(name, ()):
            ranks[alert.get("dedup_key", f"cardwatch-alert-{alert['id']}")] = Level(alert["level"]).rank
        ranks |= dict.fromkeys(message.get("omitted_keys", {}).get(name, ()), _LEAST)
    return ranks


@dataclass
class Pages:
    """Incidents and alerts are both known by their dedup keys."""

    alerts: dict[str, dict[str, int]] = field(default_factory=dict)  # of each incident, with their levels' ranks
    acknowledged: list[str] = field(default_factory=list)
    unsent: dict[str, list[str]] = field(default_factory=dict)  # the incidents that each message has yet to trigger

    @staticmethod
    def beside(secret_file: Path) -> Path:
        return secret_file.with_suffix(".incidents")

    @classmethod
    def load(cls, path: Path) -> "Pages":
        """Without the file, an incident still ends with its first alert, whose key it has."""
        try:
            return cls(**json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return cls()

    def save(self, path: Path) -> None:
        try:
            write_atomically(path, json.dumps(asdict(self)).encode(), mode=0o600)
        except OSError as error:
            raise Undelivered(f"cannot write to {path.parent}: {error.strerror}") from None

    def _incidents(self) -> dict[str, str]:
        return {alert: incident for incident, alerts in self.alerts.items() for alert in alerts}

    def is_ended_by(self, message: JsonObject) -> bool:
        """Whether the message ends an alert of an open incident."""
        ended = ranks_in(message, *ENDINGS).keys()
        return any(ended & alerts.keys() for alerts in self.alerts.values())

    def open(self, ranks: Mapping[str, int], spare_key: str) -> list[str]:
        """The incidents to trigger: one for all the new alerts, and those that hold an alert which has changed.

        An acknowledged incident pages nobody, so an alert of one that has become news again moves to the new incident.
        """
        known, touched, new = self._incidents(), {}, {}
        for alert, rank in ranks.items():
            incident = known.get(alert)
            if incident and incident not in self.acknowledged:
                self.alerts[incident][alert] = touched[incident] = rank
                continue
            if incident:
                del self.alerts[incident][alert]
            new[alert] = rank
        if not new:
            return list(touched)
        key = next(iter(new))
        key = spare_key if key in self.alerts else key
        self.alerts[key] = new
        return [key, *touched]

    def end(self, alerts: Iterable[str]) -> list[str]:
        """The incidents to resolve, which are those with no alert left."""
        known, unknown = self._incidents(), []
        for alert in alerts:
            if alert in known:
                self.alerts[known[alert]].pop(alert, None)
            elif alert not in self.alerts:
                unknown.append(alert)
        over = [incident for incident, left in self.alerts.items() if not left]
        for incident in over:
            del self.alerts[incident]
        self.acknowledged = [incident for incident in self.acknowledged if incident in self.alerts]
        return over + unknown

    def acknowledge(self, alerts: Iterable[str]) -> list[str]:
        """The incidents to acknowledge. Seeing a lesser alert of one does not silence a worse one."""
        known, seen = self._incidents(), []
        for alert in alerts:
            incident = known.get(alert, alert)
            ranks = self.alerts.get(incident, {alert: 0})
            if ranks.get(alert) == min(ranks.values(), default=None) and incident not in self.acknowledged:
                seen.append(incident)
                self.acknowledged.append(incident)
        return seen
