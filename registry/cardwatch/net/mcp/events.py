"""Finding the answer to a request in a stream of server-sent events, which the server need not end."""

import re

from cardwatch.cards.document import Json, JsonObject, parse_json
from cardwatch.errors import NotACard
from cardwatch.net.mcp.messages import answer_in

_EVENT_END = re.compile(rb"\n\r?\n|\r\r")


class Events:
    def __init__(self, id_: Json) -> None:
        self.answer: JsonObject | None = None
        self.fault = ""  # why an event could not be read
        self._id, self._start, self._searched = id_, 0, 0

    def hold_answer(self, body: bytes) -> bool:
        """`body` is all that has come so far. Each part of it is read once."""
        while self.answer is None and (end := _EVENT_END.search(body, max(self._start, self._searched - 2))):
            self._read(body[self._start : end.start()])
            self._start = end.end()
        self._searched = len(body)
        return self.answer is not None

    def finish(self, body: bytes) -> None:
        """Some servers leave out the empty line after their last event."""
        if not self.hold_answer(body):
            self._read(body[self._start :])

    def _read(self, event: bytes) -> None:
        lines = event.removeprefix(b"\xef\xbb\xbf").splitlines()
        data = b"\n".join(line[5:] for line in lines if line.startswith(b"data:"))
        if not data.strip():
            return
        try:
            message = parse_json(data)
        except NotACard as error:
            self.fault = str(error)
        else:
            self.answer = answer_in(message, self._id)
