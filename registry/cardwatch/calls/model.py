"""A call that is ready to be sent, and what came of one."""

import uuid
from dataclasses import dataclass, field

from cardwatch.calls.answers import COMPLETED
from cardwatch.calls.callback import Callback
from cardwatch.calls.credentials import placeholder
from cardwatch.calls.curl import curl_line
from cardwatch.calls.protocols import Protocol, Request
from cardwatch.cards.document import Json, JsonObject
from cardwatch.cards.model import Scheme, Skill
from cardwatch.net.access import Access


@dataclass(frozen=True)
class PreparedCall:
    name: str
    skill: Skill
    value: Json
    protocol: Protocol
    access: Access
    schemes: list[Scheme]  # what the card asks a caller to present
    callback: Callback | None
    time_limit: float
    notes: list[str]  # what to know before sending
    id: str = field(default_factory=lambda: str(uuid.uuid4()))

    @property
    def needs_approval(self) -> bool:
        return self.skill.requires_approval

    def request(self, callback_url: str = "") -> Request:
        return self.protocol.start(self.skill, self.value, self.id, callback_url)

    @property
    def url(self) -> str:
        return self.request().url

    @property
    def curl(self) -> str:
        """Where no credential was given, it has a variable for the one that the card asks for."""
        mark = f"callback-{self.id}"
        request = self.request((self.callback.base_url or mark) if self.callback else "")
        headers = self.access.headers or dict(filter(None, map(placeholder, self.schemes))).items()
        return curl_line(request, self.access, headers, mark)

    def to_json(self) -> JsonObject:
        return {
            "name": self.name,
            "skill": self.skill.id,
            "protocol": self.protocol.name,
            "url": self.url,
            "needs_approval": self.needs_approval,
            "notes": self.notes,
        }


@dataclass(frozen=True)
class CallResult:
    state: str  # completed, failed, input-required and so on; `error` where the agent took on no task
    output: Json  # the data or text in the reply; a list if there are several data parts
    message: str  # why it did not complete, or what else the agent said
    reply: Json  # the last reply, whole
    task_id: str
    seconds: float
    typical_seconds: float | None
    fits: bool | None  # None if that could not be told
    misfit: str  # why it does not fit, or why that could not be told

    @property
    def succeeded(self) -> bool:
        return self.state == COMPLETED

    @property
    def timing(self) -> str:
        took = f"{self.seconds * 1000:.0f} ms" if self.seconds < 1 else f"{self.seconds:.1f} s"
        if self.typical_seconds is None:
            return took
        verdict = "over" if self.seconds > self.typical_seconds else "within"
        return f"{took}, {verdict} the typical {self.typical_seconds:g} s"

    @property
    def fit(self) -> str:
        if self.fits is None:
            return f"not checked: {self.misfit}"
        return "fits the output schema" if self.fits else f"does not fit the output schema: {self.misfit}"
