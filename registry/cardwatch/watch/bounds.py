"""Keeping one peer's alerts few, whatever it serves. What is too much joins one alert for its rule.

A rule's findings join when they keep appearing in new places, such as a skill with another id at each poll. They also
join when the peer has too many alerts. A finding on a skill that a need names has an alert of its own,
unless that very skill keeps changing. So has the first finding on a skill of the baseline.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from cardwatch.cards.digests import digest_of_value
from cardwatch.changes.needs import ABSENCES
from cardwatch.store.alerts import Alert
from cardwatch.watch.findings import Finding, Key, is_joined
from cardwatch.watch.groups import apart, gathered

MOST_OPEN = 200
MOST_COMPARED = 16
"""Each revision that an open alert arose from is compared with every new card."""
JOINED_PATH = "/*"
TOO_OFTEN = 3
MOST_SKILLS_IN_TURN = 8
"""Once a rule's churn has reached so many skills of the baseline, one more is no news."""
_NEVER_JOINED = ("unavailable", "version-unwanted")
_MEMBERS_REMEMBERED = 200


@dataclass(frozen=True)
class Bounds:
    open_alerts: list[Alert]
    turnover: Mapping[str, tuple[int, int]]  # by rule: in how many recent polls alerts opened, and how many are over
    needed_skills: Collection[str]
    restless: Collection[tuple[str, str]]  # the rules and skills for which alerts opened too often of late
    was_lasting: Callable[[Finding], bool]  # whether what a passing finding takes away had been there for a while
    untouched: Callable[[Alert], Collection[str]]  # the baseline's skills that a joined alert's churn has spared
    hidden: Mapping[str, list[str]]  # the rules whose joined alert could not be checked in full, with the skills

    def apply(self, findings: list[Finding], found: set[Key]) -> list[Finding]:
        """`found` are the keys that the comparisons gave, as against those of alerts that are merely kept."""
        findings = list(gathered(findings, self.open_alerts, self._costs_too_much))
        found = found.union(each.change.key for each in findings if each.change.parts)
        own = {alert.change.key for alert in self.open_alerts}
        result = [each for each in findings if each.change.key in own or self._is_exempt(each)]
        by_rule: dict[str, list[Finding]] = defaultdict(list)
        for each in sorted(findings, key=lambda finding: finding.change.level.rank):
            if each.change.key not in own and not self._is_exempt(each):
                by_rule[each.change.rule].append(each)
        earlier = {alert.change.rule: alert for alert in self.open_alerts if is_joined(alert)}
        room = MOST_OPEN - len(own)
        for rule in dict.fromkeys([*by_rule, *earlier]):
            members: list[Finding] = []
            is_churn = self._churn_test(rule, earlier.get(rule), found, by_rule[rule])
            for each in by_rule[rule]:
                # However many are open, the first of a kind is news.
                full = room <= 0 and (len(by_rule[rule]) > 1 or any(key[0] == rule for key in own))
                if full or self._costs_too_much(each) or is_churn(each):
                    members.append(each)
                else:
                    result.append(each)
                    room -= 1
            result += _joined(members, earlier.get(rule), self.hidden.get(rule), unsettled=room > 0)
        return result

    @cached_property
    def _unsettled_skills(self) -> set[tuple[str, str]]:
        joined = (alert.change for alert in self.open_alerts if is_joined(alert) and alert.flapping)
        return {(each.rule, skill) for each in joined for skill in each.skills}.union(self.restless)

    def _is_exempt(self, finding: Finding) -> bool:
        rule, skills = finding.change.rule, finding.change.skills
        needed = (skill for skill in skills if skill in self.needed_skills)
        return rule in _NEVER_JOINED or any((rule, skill) not in self._unsettled_skills for skill in needed)

    @cached_property
    def _compared(self) -> set[int | None]:
        return {alert.from_revision for alert in apart(self.open_alerts)}

    def _costs_too_much(self, finding: Finding) -> bool:
        return finding.passing and finding.from_revision not in self._compared and len(self._compared) >= MOST_COMPARED

    def _churn_test(
        self, rule: str, earlier: Alert | None, found: set[Key], new: list[Finding]
    ) -> Callable[[Finding], bool]:
        polls, over = self.turnover.get(rule, (0, 0))
        alerts = [each for each in self.open_alerts if each.change.rule == rule and not is_joined(each)]
        ending = sum(not alert.undone and alert.change.key not in found for alert in alerts)
        unsettled = earlier is not None and earlier.flapping
        members = set(earlier.notes["members"] if earlier else ())
        untouched = self.untouched(earlier) if earlier and unsettled and new else ()
        others_went = bool(ending or members - {digest_of_value(each.change.key) for each in new})

        def is_churn(finding: Finding) -> bool:
            if finding.change.skills and all(skill in untouched for skill in finding.change.skills):
                return False
            if finding.passing:
                return (unsettled or polls >= TOO_OFTEN) and not self.was_lasting(finding)
            if rule in ABSENCES and rule != "skill-withdrawn":  # the baseline has only so many skills to lose
                return False
            outlasted_others = others_went and digest_of_value(finding.change.key) in members
            return (unsettled or min(polls, over + ending) >= TOO_OFTEN) and not outlasted_others

        return is_churn


def _joined(
    members: list[Finding], earlier: Alert | None, hidden: list[str] | None, *, unsettled: bool
) -> list[Finding]:
    """A passing finding is not looked for again, so an alert that stands for one stays until it is accepted."""
    stays = bool(earlier and earlier.notes["stays"]) or any(each.passing for each in members)
    if not members:
        kept = stays or hidden is not None
        return [Finding(earlier.change, earlier.from_revision, earlier.notes)] if earlier and kept else []
    first = members[0].change
    digests = sorted(digest_of_value(each.change.key) for each in members)
    more = f" (and {len(members) - 1:,} more)" if len(members) > 1 else ""
    skills = {skill for each in members for skill in each.change.skills}.union((hidden or [])[:_MEMBERS_REMEMBERED])
    change = replace(
        first,
        path=JOINED_PATH,
        summary=f"{'this keeps happening' if unsettled else 'too many to list'}: {first.summary}{more}",
        skills=tuple(sorted(skills)) if all(each.change.skills for each in members) else (),
        before=None,
        cause="",
        parts=(),
        after=[*(each.change.path for each in members[:20]), digest_of_value(digests)],
        unfinished=all(each.change.unfinished for each in members),
    )
    notes = {
        "members": digests[:_MEMBERS_REMEMBERED],
        "stays": stays,
        "unsettled": unsettled,
        "unfinished": change.unfinished,
    }
    return [Finding(change, members[0].from_revision, notes)]
