"""Cards, changes, alerts and the other things that the registry takes and gives."""

from typing import TYPE_CHECKING

from cardwatch.lazy import on_first_use

if TYPE_CHECKING:
    from cardwatch.calls.results import structure_in
    from cardwatch.cards.lint import LINT_RULES
    from cardwatch.cards.model import (
        AVAILABILITY_EXTENSION,
        Card,
        Dialect,
        Endpoint,
        Finding,
        Requirement,
        Scheme,
        Skill,
    )
    from cardwatch.changes.change import Change
    from cardwatch.changes.extended import WholeCard, declares_extended, unseen_extended
    from cardwatch.changes.needs import DECLARED, SEEN, Need
    from cardwatch.changes.rules import RULES, Level
    from cardwatch.changes.snapshot import Snapshot
    from cardwatch.engine.child import ChildEngine
    from cardwatch.net.addresses import CARD_PATH, KEYS_PATH, OLD_CARD_PATH, parse_address
    from cardwatch.operations.agents import Cursor, Update
    from cardwatch.operations.alerts import Explanation
    from cardwatch.operations.calls import CallResult, PreparedCall, UnapprovedDestination, UnfitInput
    from cardwatch.operations.documents import Comparison, Source, split_revision
    from cardwatch.operations.entries import Contents, LocalServer
    from cardwatch.operations.import_merge import Imported
    from cardwatch.operations.need_states import NeedState, Unwatched
    from cardwatch.operations.notifications import ChannelStatus
    from cardwatch.operations.peers import Added
    from cardwatch.publish.degrades import DegradePreview
    from cardwatch.publish.enforcement import ENFORCED, PARTLY, Enforcement
    from cardwatch.publish.gate import Draft, leaks
    from cardwatch.publish.state import PERSON, Degrade, OwnedState, Publishing
    from cardwatch.publish.targets import srv_record
    from cardwatch.store.agents import OWNED, PEER, STATUS_RANKS, STATUSES, Agent, one_line
    from cardwatch.store.alerts import Alert
    from cardwatch.store.engine_status import EngineStatus
    from cardwatch.store.events import Event
    from cardwatch.store.owned import Publication
    from cardwatch.store.polls import FAILED, PollHistory
    from cardwatch.store.revisions import Revision
    from cardwatch.store.skills import SkillHit
    from cardwatch.store.tokens import Token
    from cardwatch.store.uptime import PeerReport
    from cardwatch.trust.verdict import Trust, Verdict
    from cardwatch.watch.accept import NeedsSecurityConfirmation
    from cardwatch.watch.findings import POLLING_RULES, STATE_RULES
    from cardwatch.watch.pacing import POLLS_UNTIL_DOWN
else:
    __getattr__ = on_first_use(__name__)
