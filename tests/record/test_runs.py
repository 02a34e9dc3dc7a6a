"""A peer that keeps breaking things sends few messages, and each break is still heard of, once and soon."""

from itertools import chain

from cardwatch.changes.needs import Need
from tests.support.cards import capability_list, card_v1, skill

NAMES = [f"skill-{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]


def heard(story):
    return [[name for each in message["alerts"] for name in each["skills"]] for message in story.sent()]


def test_losing_a_skill_at_each_poll_shares_messages_and_loses_none(story):
    story.start(card_v1(*NAMES))
    for lost in range(1, 21):
        story.serve(card_v1(*NAMES[lost:]))
        assert len(story.registry.alerts.inbox()) == lost
    assert [len(each) for each in heard(story.poll(2))] == [1, 1, 1, 3, 6]
    assert sorted(name for each in heard(story.poll()) for name in each) == NAMES[:20]
    assert (len(story.poll(3).sent()), story.report.breaks, len(story.events("alert"))) == (6, 20, 20)


def test_a_held_loss_is_sent_although_the_run_neither_doubles_nor_pauses(story):
    names = [f"skill-{number}" for number in range(50)]
    story.start(card_v1(*names))
    for lost in range(1, 14):
        story.serve(card_v1(*names[lost:]))
    assert names[12] not in chain(*heard(story))
    for turn in range(14, 46):  # from now on, each loss lasts for five polls
        story.serve(card_v1(*(name for name in names[13:] if name not in names[max(13, turn - 5) : turn])))
    assert names[12] in chain(*heard(story))


def test_a_loss_that_concerns_one_of_our_agents_is_not_held(story):
    story.start(card_v1(*NAMES)).registry.needs.declare(Need("planner", "ferries", NAMES[4]))
    for lost in range(1, 6):
        story.serve(card_v1(*NAMES[lost:]))
    assert sorted(heard(story)[3]) == NAMES[3:5]
    assert len(story.poll(4).sent()) == 4


def requiring(*narrowed, variant=""):
    """Each of the narrowed skills takes another argument in place of its own."""

    def one(name):
        argument = variant if name in narrowed else "seats"
        return skill(name, inputSchema={"type": "object", "required": [argument]})

    return card_v1(*map(one, NAMES))


def test_the_first_break_of_another_skill_is_news_while_a_rule_churns(story):
    story.start(requiring())
    for number in range(7):
        story.serve(requiring(NAMES[0], variant=f"argument{number}"))
    assert [each.flapping for each in story.registry.alerts.inbox() if each.change.path == "/*"] == [True]
    before = len(story.sent())
    story.serve(requiring(*NAMES[:2], variant="argument6"))
    assert heard(story)[before:] == [[NAMES[1]]]


def test_breaking_each_skill_in_turn_levels_off(story):
    story.start(requiring())
    counts = [len(story.serve(requiring(name, variant="other")).sent()) for name in NAMES[:18]]
    assert counts[-1] == counts[11] <= 11


def test_an_alert_that_was_passed_over_is_sent_when_it_comes_to_hit_one_of_our_agents(story):
    everything = story.registry.notifications.add(f"{story.site.url}/all", level="operational")
    story.start(capability_list()).serve(capability_list(rateLimit={"requestsPerMinute": 5, "concurrentTasks": 4}))
    assert story.sent() == []
    for agent in ("planner", "checkout"):
        story.registry.needs.declare(Need(agent, "ferries"))
    assert [message["affects"] for message in story.sent()] == [["planner"]]
    assert len(story.sent(everything)) == 1
