"""Telling the dialects apart by shape, since the version label and the URL are both unreliable."""

from cardwatch.cards.members import Members
from cardwatch.cards.model import Dialect
from cardwatch.errors import NotACard


def detect(top: Members) -> Dialect:
    if isinstance(top.peek("agent"), str) and isinstance(top.peek("audience"), str) and not top.key("name"):
        return Dialect.PEER_CARD
    if top.key("aid_version") or str(top.peek("protocol")).startswith("ADP/"):
        raise NotACard("the document is an AID or ADP record, not an A2A agent card")
    if isinstance(top.peek("capabilities"), list) and top.key("endpoint", "schemaVersion") and not top.key("skills"):
        return Dialect.CAPABILITY_LIST
    if isinstance(top.peek("supportedInterfaces"), list):
        return Dialect.DUAL if top.key("url") else Dialect.V1
    protocol = str(top.peek("protocolVersion") or "")
    if not top.key("url"):
        return Dialect.HOME_MADE
    if protocol.startswith("1"):
        return Dialect.HYBRID
    if protocol.startswith("0.3"):
        return Dialect.V03
    skills = top.peek("skills")
    if isinstance(skills, list) and (not skills or any(isinstance(skill, dict) for skill in skills)):
        return Dialect.V01 if top.key("authentication") else Dialect.V02
    return Dialect.HOME_MADE
