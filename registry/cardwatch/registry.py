"""What an operator can do. The dashboard and the commands act only through this.

Every call blocks, and is safe from any thread that has no running event loop.
"""

import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cardwatch.lazy import on_first_use
from cardwatch.operations.context import Context
from cardwatch.times import Clock

if TYPE_CHECKING:
    from cardwatch.operations.agents import Agents
    from cardwatch.operations.alerts import Alerts
    from cardwatch.operations.calls import Calls
    from cardwatch.operations.documents import Documents
    from cardwatch.operations.needs import Needs
    from cardwatch.operations.notifications import Notifications
    from cardwatch.operations.owned import Owned
    from cardwatch.operations.peers import Peers
    from cardwatch.operations.record import Record
    from cardwatch.operations.snapshots import Snapshots
    from cardwatch.operations.tokens import Tokens
    from cardwatch.operations.transfer import Transfer


def _part(kind: str) -> Any:
    """Loaded and made when it is first used, since a command needs only one or two."""
    return cached_property(lambda registry: on_first_use(__name__)(kind)(registry))


class Registry(Context):
    """Opens the registry in `home`, or else in CARDWATCH_HOME or the platform's data folder."""

    agents: "Agents" = _part("Agents")
    peers: "Peers" = _part("Peers")
    alerts: "Alerts" = _part("Alerts")
    needs: "Needs" = _part("Needs")
    owned: "Owned" = _part("Owned")
    documents: "Documents" = _part("Documents")
    transfer: "Transfer" = _part("Transfer")
    notifications: "Notifications" = _part("Notifications")
    record: "Record" = _part("Record")
    tokens: "Tokens" = _part("Tokens")
    calls: "Calls" = _part("Calls")
    snapshots: "Snapshots" = _part("Snapshots")

    def __init__(self, home: str | Path | None = None, *, read_only: bool = False, clock: Clock = time.time) -> None:
        super().__init__(home, read_only=read_only, clock=clock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def backup(self, destination: Path) -> None:
        self.store.database.back_up(destination)
