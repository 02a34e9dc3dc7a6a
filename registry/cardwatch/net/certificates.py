"""When a server's certificate expires, and from when that is worth a warning."""

import ssl
from collections.abc import Mapping
from typing import Any, NamedTuple

from cardwatch.times import DAY

_LONGEST_NOTICE = 14 * DAY
_LAST_PART_OF_ITS_LIFE = 0.1  # automatic renewals come earlier, also for certificates that live for an hour


class Certificate(NamedTuple):
    overdue_from: float  # if it has not been renewed by then, something is wrong
    expires: float

    @classmethod
    def of(cls, facts: Mapping[str, Any]) -> "Certificate":
        since, until = ssl.cert_time_to_seconds(facts["notBefore"]), ssl.cert_time_to_seconds(facts["notAfter"])
        return cls(until - min(_LONGEST_NOTICE, (until - since) * _LAST_PART_OF_ITS_LIFE), until)
