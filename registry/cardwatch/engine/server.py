"""Running an ASGI app inside an event loop that has other work too."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any

import uvicorn

from cardwatch.errors import CardwatchError
from cardwatch.events import emit
from cardwatch.net.listening import listen_on


class _Embedded(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the host process."""
        yield


class Server:
    """Binds at once, so that a port in use is known at once."""

    def __init__(self, app: Any, address: str) -> None:
        self._socket, self.address = listen_on(address)
        quiet: dict[str, Any] = {
            "log_config": None,
            "log_level": "critical",
            "access_log": False,
            "server_header": False,
        }
        config = uvicorn.Config(
            app, lifespan="off", ws="none", proxy_headers=False, timeout_graceful_shutdown=1, interface="asgi3", **quiet
        )
        self._server = _Embedded(config)
        self._task = asyncio.create_task(self._server.serve([self._socket]))

    async def stop(self) -> None:
        self._server.should_exit = True
        await self._task


class Listener:
    """An address that the engine wants to serve on. It may be busy for a while, or change."""

    def __init__(self, event: str, advice: str) -> None:
        self._event, self._advice = event, advice
        self._server: Server | None = None
        self._wanted = ""

    @property
    def address(self) -> str:
        """Empty while nothing is served."""
        return self._server.address if self._server else ""

    async def serve(self, app: Any, address: str) -> None:
        if self._server and address == self._wanted:
            return
        await self.stop()
        try:
            self._server, self._wanted = Server(app, address), address
        except CardwatchError as error:
            raise CardwatchError(f"{error}; {self._advice}") from None
        emit(self._event, address=self.address)

    async def stop(self) -> None:
        if server := self._server:
            self._server = None
            await asyncio.shield(server.stop())
