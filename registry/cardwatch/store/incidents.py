"""What an incident covers, worked out by SQLite so that its members are never loaded."""

import json
from typing import NamedTuple

from cardwatch.net.failures import NO_TOKEN
from cardwatch.store.database import Table

_NAMES_SHOWN = 5
_MEMBERS = "SELECT agent_id FROM alerts WHERE incident_id = ?1 AND closed_at IS NULL"
_FAILING = "SELECT agent_id FROM polls JOIN agents ON agents.id = agent_id WHERE +due IS NOT NULL AND failing_since"
_SOON_DOWN = f"""{_FAILING} BETWEEN ?2 AND ?3 AND NOT instr(problem, ?4) AND NOT EXISTS (
    SELECT 1 FROM alerts WHERE agent_id = polls.agent_id AND closed_at IS NULL AND rule = 'peer-down'
)"""
_WITHOUT_TOKEN = f"{_FAILING} IS NOT NULL AND instr(problem, ?2)"
_SAME_CERTIFICATE = f"""SELECT agent_id FROM polls
    WHERE +due IS NOT NULL AND certificate = (SELECT certificate FROM polls WHERE agent_id IN ({_MEMBERS}))"""
_EXTENT = f"""WITH down AS MATERIALIZED (
        SELECT id, name, settings FROM agents WHERE id IN ({_MEMBERS} UNION ALL {{others}})
    ) SELECT
    (SELECT count(*) FROM down),
    (SELECT json_group_array(name) FROM (SELECT name FROM down ORDER BY name LIMIT {_NAMES_SHOWN})),
    (SELECT json_group_array(DISTINCT value)
        FROM (SELECT DISTINCT settings FROM down), json_each(settings, '$.labels')),
    (SELECT json_group_array(DISTINCT agent) FROM (
        SELECT agent FROM needs WHERE peer_id IN (SELECT id FROM down)
        UNION ALL SELECT agent FROM usage WHERE peer_id IN (SELECT id FROM down)))"""


class Extent(NamedTuple):
    size: int
    first_names: list[str]
    labels: list[str]
    affects: list[str]  # our agents that need one of these peers, or were seen to call one


class Incidents(Table):
    def has_members(self, incident_id: int) -> bool:
        return bool(self._db.value(f"SELECT EXISTS ({_MEMBERS})", incident_id))

    def failing_around(self, moment: float, window: float, most: int) -> int:
        """How many once-good peers began to fail near this moment, up to `most`. Our own credentials do not count."""
        sql = f"SELECT count(*) FROM ({_FAILING} BETWEEN ? AND ? AND NOT instr(problem, ?) LIMIT ?)"
        return int(self._db.value(sql, moment - window, moment + window, NO_TOKEN, most))

    def sharing_certificate(self, digest: str, most: int) -> int:
        """How many unpaused peers had this certificate at their last poll, up to `most`."""
        sql = "SELECT count(*) FROM (SELECT 1 FROM polls WHERE certificate = ? AND +due IS NOT NULL LIMIT ?)"
        return int(self._db.value(sql, digest, most))

    def gather_earlier(self, incident_id: int, rule: str, digest: str) -> None:
        """Take in the alerts of the peers that were found to have a certificate before it was known to be shared."""
        sql = """UPDATE alerts SET incident_id = ? WHERE rule = ? AND closed_at IS NULL
            AND agent_id IN (SELECT agent_id FROM polls WHERE certificate = ?)"""
        self._db.write(sql, incident_id, rule, digest)

    def extent(self, incident_id: int, began: float, window: float) -> Extent:
        """Its members, and the peers that began to fail with them and have yet to be polled a third time.

        This reads every one of them, so call it outside a transaction.
        """
        return self._extent(_SOON_DOWN, incident_id, began - window, began + window, NO_TOKEN)

    def extent_of_credential(self, incident_id: int, credential: str) -> Extent:
        """Its members, and the other peers whose last poll failed for want of that credential."""
        return self._extent(_WITHOUT_TOKEN, incident_id, f"{NO_TOKEN}{credential}: ")

    def extent_of_certificate(self, incident_id: int) -> Extent:
        """Its members, and the other peers that had their certificate at the last poll."""
        return self._extent(_SAME_CERTIFICATE, incident_id)

    def _extent(self, others: str, *parameters: object) -> Extent:
        size, *lists = self._db.rows(_EXTENT.format(others=others), *parameters)[0]
        return Extent(size, *(sorted(json.loads(each)) for each in lists))
