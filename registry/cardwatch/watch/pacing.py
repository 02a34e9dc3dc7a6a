"""When a peer is polled next, and how."""

import random

from cardwatch.times import MINUTE

JITTER = 0.1
POLLS_UNTIL_DOWN = 3
LONGEST_BACKOFF = 15 * MINUTE
UNCONDITIONAL_EVERY = 10


def delay_after(interval: float, failures: int = 0, retry_after: float = 0) -> float:
    """Backing off starts only once the peer counts as down, so that the alert is not late."""
    backoff = interval * 2 ** min(max(failures - POLLS_UNTIL_DOWN, 0), 20)
    jittered = backoff * random.uniform(1 - JITTER, 1 + JITTER)
    return min(max(jittered, retry_after), max(LONGEST_BACKOFF, interval * (1 + JITTER)))
