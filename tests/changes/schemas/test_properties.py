"""Seeded edits to realistic schemas, and random small ones, judged by an independent validator."""

import json
from random import Random

import jsonschema_rs
import pytest

from cardwatch.changes.rules import RULES, Level
from cardwatch.changes.schemas.prove import compare
from tests.support.schemas import SCHEMAS, is_valid, mutated, with_optional_field

VALUES = [
    *(None, True, 0, 1, 2, 5, -1, 1.5, "", "a", "ab", "b1", "abcd"),
    *([], [1], ["a"], [1, 1], [1, "a"], [1, 2, 5], [[]], [{}]),
    *({}, {"a": 1}, {"a": "a"}, {"b": 1}, {"a": 1, "b": "a"}, {"c": None}, {"a": {"a": 1}}, {"a": []}),
]


def random_schema(random, depth=2):
    def inner():
        return random_schema(random, depth - 1)

    choices = [
        lambda: {"type": random.choice(["string", "integer", "number", "array", "object", ["string", "null"]])},
        lambda: {"enum": random.sample(VALUES, 3)},
        lambda: {random.choice(["minimum", "exclusiveMaximum", "multipleOf"]): random.choice([1, 2, 5])},
        lambda: {
            random.choice(["minLength", "maxLength", "minItems", "maxItems", "maxProperties"]): random.randrange(3)
        },
        lambda: {"pattern": random.choice(["^a", r"\d", "^[ab]*$"])},
        lambda: random.choice([{"required": ["a"]}, {"uniqueItems": True}, {"dependentRequired": {"a": ["b"]}}]),
    ]
    nested = [
        lambda: {random.choice(["anyOf", "oneOf", "allOf", "prefixItems"]): [inner(), inner()]},
        lambda: {random.choice(["not", "items", "contains", "additionalProperties", "propertyNames"]): inner()},
        lambda: {"properties": {"a": inner(), "b": inner()}},
        lambda: {"if": inner(), "then": inner(), "else": inner()},
    ]
    makers = random.sample(choices + nested * 2 if depth else choices, random.randint(1, 2))
    return {keyword: value for make in makers for keyword, value in make().items()}


def checked(old, new):
    """The worst level, once every witness has been seen to hold."""
    changes = compare(old, new, "input")
    for change in changes:
        assert bool(change.proof) == (RULES[change.rule].level is Level.BREAKING)
        for witness in change.proof:
            assert is_valid(old, witness), (old, witness)
            assert not is_valid(new, witness), (new, witness)
    return min((RULES[change.rule].level for change in changes), key=lambda level: level.rank), changes


@pytest.mark.parametrize("schema", SCHEMAS, ids=range(len(SCHEMAS)))
def test_every_edit_that_loses_a_value_gets_a_witness(schema):
    for seed in range(40):
        edited = mutated(schema, Random(seed))
        for old, new in ((schema, edited), (edited, schema)):
            wider, narrower = (jsonschema_rs.canonicalize(each, validate_formats=False) for each in (new, old))
            covers = wider.covers(narrower)
            level, changes = checked(old, new)
            if covers == jsonschema_rs.canonical.Containment.NO:
                assert level is Level.BREAKING, (seed, changes)
            assert len({(change.rule, change.place) for change in changes}) == len(changes)


@pytest.mark.parametrize("schema", SCHEMAS, ids=range(len(SCHEMAS)))
def test_a_new_optional_argument_is_minor_and_hides_nothing(schema):
    for seed in range(12):
        extended = with_optional_field(schema, Random(seed))
        assert {change.rule for change in compare(schema, extended, "input")} == {"input-field-added"}
        edited = mutated(schema, Random(seed))
        if checked(schema, edited)[0] is Level.BREAKING and "properties" in json.dumps(edited):
            assert checked(schema, with_optional_field(edited, Random(seed)))[0] is Level.BREAKING


def test_no_random_break_is_called_safe():
    witnessed = breaks = 0
    for seed in range(600):
        random = Random(seed)
        old, new = random_schema(random), random_schema(random)
        level, changes = checked(old, new)
        excused = any(change.rule == "input-field-added" for change in changes)
        if not excused and any(is_valid(old, value) and not is_valid(new, value) for value in VALUES):
            assert level.at_least(Level.REVIEW), (old, new)
            breaks += 1
            witnessed += level is Level.BREAKING
    assert witnessed >= 0.98 * breaks > 300
