"""An invented agent, defined in Python."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from cardwatch import AgentDefinition


class Fare(BaseModel):
    cents: int
    note: str | None = None


def quote_fare(port: Literal["oban", "mull"], seats: Annotated[int, Field(ge=1)] = 1) -> Fare:
    """Price a
    crossing.

    Args:
        port: Where it leaves from.
    """


async def book(fare: "Fare", *, name: str) -> None:
    """Book a crossing."""


def purge_ledger() -> int:
    """Forget all bookings."""


AGENT = AgentDefinition(
    "Ferry Desk",
    "Books ferry crossings.",
    version="1.2.0",
    url="https://ferries.harbour.test/a2a",
    organization="Harbour",
    tools=(quote_fare, book, purge_ledger),
    scopes=("ferries:call",),
    tool_scopes={book: ["ferries:book"], "purge_ledger": ["ferries:admin"]},
    requires_approval=(book, purge_ledger),
    idempotent=("quote_fare",),
    instructions="Never mention the storm.",
    model="tide-7b",
    contact="pager@harbour.test",
)
TERMS = {
    "exports": (quote_fare, book),
    "audience": "https://ferries.harbour.test",
    "accepted_issuers": ["https://id.harbour.test"],
    "calls_per_minute": 60,
    "concurrent_calls": 4,
}
