"""Holding an answer against what the card promised."""

from collections.abc import Callable, Sequence

from cardwatch.calls.answers import COMPLETED, Answer
from cardwatch.calls.model import CallResult, PreparedCall
from cardwatch.cards.document import Json, parse_json
from cardwatch.changes.snapshot import Snapshot
from cardwatch.errors import NotACard
from cardwatch.proofs.interface import UNCHECKED, Prover
from cardwatch.text import listing


def structure_in(value: Json) -> Json:
    """The object or list that a text spells; any other value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return parse_json(value.encode(errors="replace"))
        except NotACard:
            pass
    return value


def check(prover: Prover, snapshot: Snapshot, schema: Json, values: Sequence[Json]) -> tuple[bool | None, str]:
    """Whether any of the values fits, or None if that cannot be told; and if none does, why."""
    resolved, missing = snapshot.resolve(schema)
    if missing:
        return None, f"the schema at {listing(sorted(missing), 2)} has not been fetched"
    causes = prover.rejections(resolved, values)
    if not all(causes):
        return True, ""
    cause = causes[-1] or ""
    return None if cause.startswith(UNCHECKED) else False, cause


def _texts(value: Json) -> list[str]:
    found = [value]
    for each in found:  # it grows as it is read
        if isinstance(each, dict):
            found += [*each, *each.values()]
        elif isinstance(each, list):
            found += each
    return [each for each in found if isinstance(each, str)]


def _masked(value: Json, mask: Callable[[str], str]) -> Json:
    if isinstance(value, dict):
        return {mask(key): _masked(member, mask) for key, member in value.items()}
    if isinstance(value, list):
        return [_masked(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value


def mask_json(value: Json, mask: Callable[[str], str]) -> Json:
    """One pass over it all is far cheaper than one for each string, and seldom finds anything."""
    text = "\n".join(_texts(value))
    return value if mask(text) == text else _masked(value, mask)


def check_answer(
    prover: Prover, snapshot: Snapshot, call: PreparedCall, answer: Answer, seconds: float, mask: Callable[[str], str]
) -> CallResult:
    """The answer is checked as it came, and masked afterwards."""
    schema, outputs = call.skill.output_schema, list(answer.outputs)
    resolved = snapshot.resolve(schema)[0]
    if not (isinstance(resolved, dict) and resolved.get("type") == "string"):
        outputs = [structure_in(each) for each in outputs]
    fits: bool | None
    if answer.state != COMPLETED:
        fits, misfit = None, "the call did not complete"
    elif schema is None:
        fits, misfit = None, "the card gives no output schema"
    elif answer.unstructured:
        fits, misfit = False, "the reply holds no structuredContent"
    elif not outputs:
        fits, misfit = False, "the reply holds no data or text"
    else:
        fits, misfit = check(prover, snapshot, schema, outputs)
    output = outputs[0] if len(outputs) == 1 else outputs or None
    said: Json = [answer.state, output, answer.message, answer.reply, answer.task_id, misfit, answer.context_id]
    state, output, message, reply, task_id, misfit, context_id = mask_json(said, mask)
    typical = call.skill.typical_seconds
    return CallResult(state, output, message, reply, task_id, seconds, typical, fits, misfit, context_id)
