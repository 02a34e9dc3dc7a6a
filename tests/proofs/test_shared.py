"""Schemas behind `$ref`, which many skills may share and which may not have been fetched."""

import pytest
from jsonschema import Draft202012Validator

from cardwatch.cards import bundles
from cardwatch.changes import schema_changes
from cardwatch.changes.change import serious
from cardwatch.changes.schema_changes import SchemaComparer
from cardwatch.proofs.schemas import prove
from tests.support.cards import card_v1, skill, snapshot

HOST = "https://ferries.example"
TEXT = {"type": "string"}


class CountingProver:
    asked = 0

    def compare(self, *question):
        self.asked += 1
        return prove.compare(*question)


def card(*schemas, **documents):
    skills = (skill(f"s{number}", inputSchema=schema) for number, schema in enumerate(schemas))
    by_url = {f"{HOST}/{name}": document for name, document in documents.items()}
    return snapshot(card_v1(*skills), url=f"{HOST}/card", documents=by_url)


def changes(old, new, prover=None):
    comparer = SchemaComparer(old, new, prover or CountingProver())
    return [each for pair in zip(old.card.skills, new.card.skills, strict=True) for each in comparer.changes(*pair)]


def ring(count, step=1, **first):
    """Each skill has a type of its own, which refers to the type that many steps on."""
    types = {
        f"T{n}": {"$anchor": f"T{n}", "properties": {"next": {"$ref": f"#/$defs/T{(n + step) % count}"}}}
        for n in range(count)
    }
    types["T0"] |= first
    references = ({"$ref": f"/types#T{n}" if n % 2 else f"/types#/$defs/T{n}"} for n in range(count))
    return card(*references, types={"$id": "https://schemas.example/types", "$defs": types})


@pytest.mark.parametrize(("step", "touched"), [(0, 1), (1, 800)])
def test_a_description_in_a_file_of_many_types_needs_no_proof(step, touched):
    prover = CountingProver()
    found = changes(ring(800, step), ring(800, step, description="The first."), prover)
    assert [each.rule for each in found] == ["schema-reworded"] * touched
    assert prover.asked == 0


def test_a_narrowed_type_breaks_the_skills_that_reach_it():
    for step, broken in ((0, 1), (1, 4)):
        found = changes(ring(4, step), ring(4, step, required=["next"]))
        assert {each.skills[0] for each in found if each.proved} == {f"s{n}" for n in range(broken)}


def catalogue(count, order):
    """Each skill's type reaches `order` through a line, and all the other types through its neighbour."""

    def to(name):
        return {"$ref": f"#/$defs/{name}"}

    types = {
        f"T{n}": {"required": ["id"], "properties": {"id": TEXT, "line": to("Line"), "next": to(f"T{(n + 1) % count}")}}
        for n in range(count)
    }
    types |= {"Line": {"properties": {"order": to("Order")}}, "Order": order}
    return card(*({"$ref": f"/types#/$defs/T{n}"} for n in range(count)), types={"$defs": types})


def order(most, **members):
    return {"properties": {"seats": {"type": "integer", "maximum": most}, "note": TEXT, **members}}


@pytest.mark.parametrize(
    ("edited", "places"),
    [
        (order(5), ["line.order.seats"]),
        (order(5, note=TEXT | {"maxLength": 3}), ["line.order.note", "line.order.seats"]),
        (order(9) | {"required": ["note"]}, ["line.order.note"]),
    ],
)
def test_a_break_in_a_type_that_all_skills_share_is_proved_for_each(monkeypatch, edited, places):
    monkeypatch.setattr(schema_changes, "BUNDLED_FREELY", -1)
    monkeypatch.setattr(schema_changes, "MAX_BUNDLED", 30_000)  # what two whole schemas come to
    old, new = catalogue(30, order(9)), catalogue(30, edited)
    found = changes(old, new)
    assert sorted(each.path for each in found) == sorted(f"/skills/s{n}/input/{at}" for n in range(30) for at in places)
    for each in found[::7]:
        schemas = (side.resolve(side.card.skills_by_id[each.skills[0]].input_schema)[0] for side in (old, new))
        assert [Draft202012Validator(schema).is_valid(each.witness) for schema in schemas] == [True, False]


def test_a_witness_that_only_an_excerpt_takes_proves_nothing(monkeypatch):
    monkeypatch.setattr(schema_changes, "BUNDLED_FREELY", -1)
    impossible = {"allOf": [{"required": ["never"]}]}
    old, new = (catalogue(1, order(most, never=False) | impossible) for most in (9, 5))
    assert not any(each.proved for each in changes(old, new))


def test_a_member_that_is_named_like_prose_is_no_prose():
    old, new = (card({"$ref": "/a"}, a={"properties": {"title": {"type": kind}}}) for kind in ("number", "integer"))
    assert [each.rule for each in changes(old, new)] == ["input-narrowed"]


@pytest.mark.parametrize(("module", "limit"), [(schema_changes, "MAX_BUNDLED"), (bundles, "TIME_LIMIT")])
def test_work_beyond_a_limit_is_unfinished(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, -1)
    found = changes(ring(3), ring(3, required=["next"]))
    assert [(each.path, each.unfinished) for each in found] == [(f"/skills/s{n}/input", True) for n in range(3)]


def test_a_schema_that_was_not_fetched_is_unfinished_but_a_pointer_to_nothing_is_not():
    (unfetched,) = changes(card(TEXT), card({"$ref": "/a"}))
    (dangling,) = changes(card(TEXT), card({"$ref": "/a#/absent"}, a=TEXT))
    assert unfetched.key == dangling.key == ("schema-undecided", "/skills/s0/input")
    assert (unfetched.unfinished, dangling.unfinished) == (True, False)


def test_the_state_of_an_unfinished_check_does_not_depend_on_its_cause(monkeypatch):
    (unfetched,) = changes(card(TEXT), card({"$ref": "/a"}))
    monkeypatch.setattr(schema_changes, "MAX_BUNDLED", -1)
    (too_large,), (other,) = (changes(card(TEXT), card({"$ref": name})) for name in ("/a", "/b"))
    assert unfetched.summary != too_large.summary
    assert unfetched.after == too_large.after != other.after


def test_a_schema_that_is_fetched_for_the_first_time_is_quiet_and_hides_nothing():
    schema = {"properties": {"a": {"$ref": "/a"}, "b": {"$ref": "/b"}}}
    old = card(schema, b=TEXT)
    assert [each.rule for each in changes(old, card(schema, a=TEXT, b=TEXT))] == ["schema-reworded"]
    (found,) = changes(old, card(schema, a=TEXT, b=TEXT | {"maxLength": 3}))
    assert found.key == ("input-narrowed", "/skills/s0/input/b")


@pytest.mark.parametrize("keyword", ["properties", "patternProperties", "dependentSchemas"])
def test_references_that_change_places_are_a_change(keyword):
    old, new = (
        card({"$ref": "/a"}, a={keyword: {one: {"$ref": "/b"}, other: {"$ref": "/c"}}}, b={"required": ["z"]}, c={})
        for one, other in ("xy", "yx")
    )
    assert any(each.proved for each in changes(old, new))


def test_a_default_in_a_shared_file_is_for_review():
    found = changes(ring(3, 0, default={}), ring(3, 0, default={"next": {}}))
    assert [each.key for each in found] == [("schema-default-changed", "/skills/s0/input")]


def test_an_excerpt_invents_no_witness_beside_a_schema_that_was_not_fetched(monkeypatch):
    monkeypatch.setattr(schema_changes, "BUNDLED_FREELY", -1)
    impossible = {"allOf": [{"required": ["never"]}]}
    old, new = (catalogue(1, order(most, never=False, far={"$ref": "/gone"}) | impossible) for most in (9, 5))
    assert not any(each.proved for each in changes(old, new))


def test_a_harmless_edit_to_a_type_that_all_skills_share_is_quiet_for_each(monkeypatch):
    monkeypatch.setattr(schema_changes, "BUNDLED_FREELY", -1)
    monkeypatch.setattr(schema_changes, "MAX_BUNDLED", 30_000)
    found = changes(catalogue(30, order(9)), catalogue(30, order(12, deck=TEXT)))
    assert sorted(each.rule for each in found) == ["input-field-added"] * 30 + ["input-widened"] * 30


ORDER = {"$ref": "#/$defs/Order"}


@pytest.mark.parametrize(
    "use",
    [
        {"not": ORDER},
        {"oneOf": [ORDER, {"properties": {"seats": {"minimum": 10}}}]},
        {"if": ORDER, "then": {"required": ["note"]}},
        {"items": {"not": ORDER}},
        {"anyOf": [{"not": ORDER}, {"type": "null"}]},
    ],
)
def test_a_wider_type_is_not_safe_where_a_member_that_the_excerpt_leaves_out_turns_it_round(monkeypatch, use):
    monkeypatch.setattr(schema_changes, "BUNDLED_FREELY", -1)
    types = {"T": {"properties": {"near": ORDER, "far": {"$ref": "#/$defs/Far"}}}, "Far": {"properties": {"use": use}}}
    old, new = (card({"$ref": "/types#/$defs/T"}, types={"$defs": types | {"Order": order(most)}}) for most in (9, 12))
    assert serious(changes(old, new))
