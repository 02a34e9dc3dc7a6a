"""What an operator can do. The dashboard and the commands act only through this.

Every call blocks, and is safe from any thread that has no running event loop. Parts load on first use.
"""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from cardwatch.operations.context import Context

if TYPE_CHECKING:
    from cardwatch.operations.agents import Agents
    from cardwatch.operations.alerts import Alerts
    from cardwatch.operations.calls import Calls
    from cardwatch.operations.documents import Documents
    from cardwatch.operations.needs import Needs
    from cardwatch.operations.notifications import Notifications
    from cardwatch.operations.owned import Owned
    from cardwatch.operations.peers import Peers
    from cardwatch.operations.transfer import Transfer


class Registry(Context):
    """Opens the registry in `home`, or else in CARDWATCH_HOME or the platform's data folder."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def backup(self, destination: Path) -> None:
        self.store.database.back_up(destination)

    @cached_property
    def agents(self) -> "Agents":
        from cardwatch.operations.agents import Agents

        return Agents(self)

    @cached_property
    def peers(self) -> "Peers":
        from cardwatch.operations.peers import Peers

        return Peers(self)

    @cached_property
    def alerts(self) -> "Alerts":
        from cardwatch.operations.alerts import Alerts

        return Alerts(self)

    @cached_property
    def needs(self) -> "Needs":
        from cardwatch.operations.needs import Needs

        return Needs(self)

    @cached_property
    def owned(self) -> "Owned":
        from cardwatch.operations.owned import Owned

        return Owned(self)

    @cached_property
    def documents(self) -> "Documents":
        from cardwatch.operations.documents import Documents

        return Documents(self)

    @cached_property
    def transfer(self) -> "Transfer":
        from cardwatch.operations.transfer import Transfer

        return Transfer(self)

    @cached_property
    def notifications(self) -> "Notifications":
        from cardwatch.operations.notifications import Notifications

        return Notifications(self)

    @cached_property
    def calls(self) -> "Calls":
        from cardwatch.operations.calls import Calls

        return Calls(self)
