"""Keeping a secret that runs out, such as a token. It is held in memory only."""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from cardwatch.net.failures import FetchError, credential_failure
from cardwatch.times import HOUR, MINUTE, Clock

Value = TypeVar("Value")

_EARLIEST_RENEWAL = 5 * MINUTE  # before the end; also the age at which a secret with no stated end is renewed
_LAST_SECONDS = 5.0  # in which a request waits for the renewal, since the old secret might arrive too late
_SHORTEST_LIFE = 1.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 30.0
_BETWEEN_DOUBTFUL_RENEWALS = 60.0
_MOST_PLACES = 200_000


@dataclass(frozen=True, repr=False)
class Issued(Generic[Value]):
    value: Value
    lifetime: float | None = None  # in seconds, if it is known


class Renewed(Generic[Value]):
    """One secret for all who use it, obtained by one request at a time. `name` says where it comes from.

    A failure of `obtain` may narrow that name with its `credential`, if others who ask there are not affected.
    """

    def __init__(self, name: str, obtain: Callable[[], Awaitable[Issued[Value]]], now: Clock) -> None:
        self._name, self._obtain, self._now = name, obtain, now
        self.latest: deque[Value] = deque(maxlen=4)  # a reply may echo one that has since been replaced
        self._renew_at = self._wait_at = self._ends_at = -math.inf
        self._renewal: asyncio.Task[None] | None = None
        self._failure: FetchError | None = None
        self._failing_since = self._failed_at = self._pause = 0.0
        self._accepted_by: set[int] = set()
        self._asked_at = self._doubted_at = -math.inf

    async def get(self) -> Value:
        """While the secret is valid, a renewal that is slow or fails holds up nobody for long."""
        if self._now() >= self._renew_at and (renewal := self._renew()) and self._now() >= self._wait_at:
            await asyncio.wait([renewal])
        if self._failure and self._now() >= self._ends_at:
            raise self._error(self._failure)
        return self.latest[-1]

    def accepted(self, place: str) -> None:
        if len(self._accepted_by) >= _MOST_PLACES:
            self._accepted_by.clear()
        self._accepted_by.add(hash(place))

    def doubt(self) -> None:
        """Renew it soon. It may lack a right that has been granted since, or have run out without our knowing."""
        self._renew_at = min(self._renew_at, self._asked_at + _BETWEEN_DOUBTFUL_RENEWALS)
        if self._now() >= self._renew_at:
            self._renew()

    async def refused(self, value: Value, place: str) -> bool:
        """Returns whether there is now another secret to try.

        A place that used to accept ours is believed at once. The others may refuse whatever we send, so together
        they cause a renewal only now and then.
        """
        if value != self.latest[-1]:
            return True
        if hash(place) in self._accepted_by:
            self._accepted_by.remove(hash(place))
        elif not (self._renewal or self._failure):
            if 0 <= self._now() - self._doubted_at < _BETWEEN_DOUBTFUL_RENEWALS:
                return False
            self._doubted_at = self._now()
        if renewal := self._renew():
            await asyncio.wait([renewal])
        if self._failure:
            raise self._error(self._failure)
        return value != self.latest[-1]

    def _error(self, failure: FetchError) -> FetchError:
        """A new one each time, since whoever catches it may reword it."""
        if failure.ours:
            return FetchError(str(failure), ours=True)
        return credential_failure(f"{self._name} {failure.credential}".strip(), failure)

    def _renew(self) -> asyncio.Task[None] | None:
        """The renewal under way. There is none during the pause after a failure."""
        if not self._renewal and not (self._failure and 0 <= self._now() - self._failed_at < self._pause):
            self._renewal = asyncio.create_task(self._replace())
        return self._renewal

    async def _replace(self) -> None:
        asked_at = self._now()
        try:
            self._keep(await self._obtain(), asked_at)
        except FetchError as failure:
            self._failed(failure)
        except Exception as error:  # its text may quote a secret
            self._failed(FetchError(f"it failed with {type(error).__name__}"))
        finally:
            self._renewal = None

    def _keep(self, issued: Issued[Value], asked_at: float) -> None:
        if not self.latest or issued.value != self.latest[-1]:
            self.latest.append(issued.value)
        self._failure, self._asked_at = None, asked_at
        if issued.lifetime is None:
            self._renew_at, self._ends_at = asked_at + _EARLIEST_RENEWAL, asked_at + HOUR
            self._wait_at = self._ends_at
        else:
            lifetime = max(issued.lifetime, _SHORTEST_LIFE)
            self._ends_at = asked_at + lifetime
            self._renew_at = self._ends_at - min(lifetime / 2, _EARLIEST_RENEWAL)
            self._wait_at = self._ends_at - min(lifetime / 2, _LAST_SECONDS)

    def _failed(self, failure: FetchError) -> None:
        """The pause grows with the outage, so that a blip is over as soon as it ends."""
        self._failed_at = self._now()
        if not self._failure:
            self._failing_since = self._failed_at
        pause = max((self._failed_at - self._failing_since) / 4, failure.retry_after, _SHORTEST_PAUSE)
        self._failure, self._pause = failure, min(pause, _LONGEST_PAUSE)

    async def close(self) -> None:
        if renewal := self._renewal:
            renewal.cancel()
            await asyncio.wait([renewal])
