"""Why a fetch brought nothing."""

from cardwatch.errors import CardwatchError
from cardwatch.net.policy import Reach

UNREACHABLE, NEEDS_CREDENTIALS, NOT_A_CARD = "unreachable", "needs-credentials", "not-a-card"


class FetchError(CardwatchError):
    def __init__(
        self,
        message: str,
        status: str = UNREACHABLE,
        *,
        answered: bool = False,
        gone: bool = False,
        retry_after: float = 0,
    ) -> None:
        super().__init__(message)
        self.status = status  # what the peer's status becomes
        self.answered = answered  # the server is there, so another path on it is worth a try
        self.gone = gone
        self.retry_after = retry_after


class AddressRefused(FetchError):
    def __init__(self, host: str, found: Reach, limit: Reach) -> None:
        super().__init__(
            f"refused to follow a {limit.word} peer to {host}, a {found.word} address; "
            "if you trust it, add that address yourself",
            answered=True,
        )
