import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from cardwatch.changes.compare import compare_content
from cardwatch.proofs.interface import UNCHECKED
from cardwatch.proofs.processes import pool
from cardwatch.proofs.processes.prover import ProcessProver, Undecided
from tests.support.cards import arguments, card_v1, skill, snapshot

TEXT = {"type": "string"}
CATASTROPHIC = TEXT | {"pattern": "^(a+)+$"}


@pytest.fixture(scope="module")
def prover():
    prover = ProcessProver()
    yield prover
    prover.close()


def test_a_witness_crosses_the_process_boundary_even_when_it_is_null(prover):
    (change,) = prover.compare({"type": ["string", "null"]}, TEXT, "input")
    assert (change.rule, change.proof) == ("input-narrowed", [None])


def test_threads_get_their_own_answers(prover):
    def cause(limit):
        return prover.compare(TEXT, TEXT | {"maxLength": limit}, "input")[0].cause

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(cause, range(20))) == [f"maxLength none -> {limit}" for limit in range(20)]


def test_a_catastrophic_pattern_is_cut_short_and_the_next_proof_works(prover, monkeypatch):
    monkeypatch.setattr(pool, "PROOF_TIME_LIMIT", 0.3)
    (change,) = prover.compare({"const": "a" * 60 + "!"}, CATASTROPHIC, "input")
    assert change.rule == "schema-undecided"
    assert "time limit" in change.cause
    assert change.unfinished
    monkeypatch.undo()
    assert prover.rejections(TEXT, ["a", 1]) == [None, '1 is not of type "string"']


@pytest.mark.parametrize(
    "new",
    [
        {"properties": {"\ud800": TEXT}, "required": ["\ud800"]},
        {"properties": 3},
        {"$ref": 3},
        {"$id": "http://[", "$ref": "other"},
        {"allOf": [{"$ref": "#"}], "type": "string"},
        {"type": "object", "minProperties": 10**30, "maxLength": 10**300, "multipleOf": 1e-300},
        [TEXT],
    ],
)
def test_an_odd_schema_is_never_silent_or_fatal(prover, new):
    changes = prover.compare(arguments(), new, "input")
    assert changes[0].rule in ("schema-undecided", "input-narrowed")


def test_a_value_that_could_not_be_checked_is_not_called_valid(prover):
    (cause,) = prover.rejections({"$ref": "#/absent"}, [1])
    assert cause.startswith(UNCHECKED)


def test_an_example_or_a_reason(prover):
    assert prover.example(arguments("port", port=TEXT, note=TEXT)) == {"port": "text"}
    assert prover.example({"type": "null"}) is None
    with pytest.raises(Undecided, match="no value"):
        prover.example(TEXT | {"minLength": 2, "maxLength": 1})


def test_a_worker_that_cannot_start_is_a_review(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
    (change,) = ProcessProver().compare(TEXT, True, "input")
    assert "could not be started" in change.cause
    assert change.unfinished


def changes_between(prover, old, new):
    return [change for change in compare_content(old, new, prover) if change.path.startswith("/skills")]


def test_a_second_undecided_edit_differs_from_the_first(prover):
    cards = [snapshot(card_v1(skill("book", inputSchema={"type": "str", "maxLength": n}))) for n in (1, 2, 3)]
    (first,), (second,) = (changes_between(prover, cards[0], card) for card in cards[1:])
    assert first.key == second.key
    assert not first.unfinished
    assert first.after != second.after


def test_a_schema_that_changes_elsewhere_in_the_card_is_compared(prover):
    def card(kind):
        book = skill("book", inputSchema={"$ref": "#/skills/1/outputSchema"})
        return snapshot(card_v1(book, skill("quote", outputSchema={"type": kind})))

    assert ("input-narrowed", "/skills/book/input") in [
        change.key for change in changes_between(prover, card("number"), card("integer"))
    ]
