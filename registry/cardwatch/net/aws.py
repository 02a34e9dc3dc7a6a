"""AWS Signature Version 4, through botocore, which is an optional extra."""

import asyncio
from typing import Any
from urllib.parse import parse_qsl

from cardwatch.net.credentials import Credential, Outgoing
from cardwatch.net.failures import FetchError, own_fault
from cardwatch.net.renewal import Issued, Renewed
from cardwatch.times import MINUTE

_KEPT_FOR = 10 * MINUTE  # botocore renews temporary keys when they have less than this left


class KeyLookup:
    """Finds keys wherever the AWS tools do. That may read files, run programs or ask a service, so it gets a thread."""

    def __init__(self) -> None:
        self._refreshing: Any = None

    async def obtain(self) -> Issued[Any]:
        return Issued(await asyncio.to_thread(self._find), _KEPT_FOR)

    def _find(self) -> Any:
        try:
            import botocore.session
        except ImportError:
            raise FetchError("signing needs botocore; install it with pip install 'cardwatch[aws]'") from None
        try:
            found = self._refreshing or botocore.session.Session().get_credentials()
            keys = found.get_frozen_credentials() if found else None
        except Exception as error:  # its text may quote what a credential process printed
            self._refreshing = None
            cause = f"botocore failed with {type(error).__name__}; try `aws sts get-caller-identity`"
            raise own_fault(error) or FetchError(cause) from None
        if not keys:
            raise FetchError("none were found; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        self._refreshing = found if isinstance(found, botocore.credentials.RefreshableCredentials) else None
        return keys


class Signature(Credential):
    def __init__(self, scope: str, keys: Renewed[Any]) -> None:
        self._region, _, self._service = scope.partition(":")
        self._keys = keys

    async def prepare(self) -> None:
        await self._keys.get()

    async def add_to(self, request: Outgoing) -> None:
        keys = await self._keys.get()
        from botocore import auth, awsrequest

        # A proxy may rewrite the other headers, which would spoil the signature.
        covered = {name: value for name, value in request.headers.items() if name.startswith(("x-amz", "content-type"))}
        # Left in the URL, the query would be signed as written, whereas AWS checks it percent-encoded.
        location, _, query = request.url.partition("?")
        pairs = parse_qsl(query, keep_blank_values=True)
        signed = awsrequest.AWSRequest(request.method, location, covered, request.body, pairs)
        auth.SigV4Auth(keys, self._service, self._region).add_auth(signed)
        request.headers.update((name.lower(), value) for name, value in signed.headers.items())

    async def answered(self, request: Outgoing, status: int, *, may_repeat: bool) -> bool:
        """AWS refuses keys that have been replaced with a 403."""
        if status in (401, 403) and may_repeat:
            keys = self._keys.latest[-1]
            replaced = keys.access_key not in request.headers["authorization"]
            return replaced or await self._keys.refused(keys, request.url)
        if status < 400:
            self._keys.accepted(request.url)
        return False

    def secrets(self) -> list[str]:
        return [secret for keys in self._keys.latest for secret in (keys.secret_key, keys.token) if secret]
