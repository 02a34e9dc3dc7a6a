import pytest

from cardwatch.proofs.schemas import prove
from tests.support.cards import arguments

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def needing(closed=False, **members):
    return arguments(*members, **members) | {"additionalProperties": not closed}


def said(old, new, side="input"):
    return sorted((each.place, each.cause) for each in prove.compare(old, new, side))


@pytest.mark.parametrize("closed", [False, True])
def test_a_renamed_member_is_one_proved_change(closed):
    old, new = needing(closed, path=TEXT), needing(closed, file=TEXT | {"description": "Which."})
    assert said(old, new) == [("file", "now required, in place of `path`")]
    assert said(old, new, "output") == [("path", "no longer required, and `file` takes its place")]
    assert list(prove.compare(old, new, "input")[0].proof[0]) == ["path"]


def test_members_are_paired_by_their_spelling_first():
    assert said(needing(page_id=TEXT, user_id=TEXT), needing(pageId=TEXT, userId=TEXT)) == [
        ("pageId", "now required, in place of `page_id`"),
        ("userId", "now required, in place of `user_id`"),
    ]


@pytest.mark.parametrize("old", [needing(a=NUMBER), needing(a=TEXT, b=TEXT)])
def test_a_member_with_other_values_or_with_a_rival_is_not_taken_for_renamed(old):
    assert said(old, needing(c=TEXT)) == [
        *((name, "no longer declared") for name in old["required"]),
        ("c", "now required"),
    ]
