"""The errors that cardwatch expects. Each message gives the cause and, where there is one, the next step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class CardwatchError(Exception):
    """The job could not be done."""


class NotACard(CardwatchError):
    """The bytes are not an agent card."""


class AgentCardError(CardwatchError):
    """A card of ours could not be published honestly."""


class Refused(CardwatchError):
    """The job was understood and declined, to protect callers or the operator."""


class StoreError(CardwatchError):
    """The registry cannot be read or written."""


@contextmanager
def set_aside(handle: Callable[[CardwatchError], None]) -> Iterator[None]:
    """Hand over the failure of one of several inputs, so that the rest go on. A failing registry stops them all."""
    try:
        yield
    except StoreError:
        raise
    except CardwatchError as error:
        handle(error)
