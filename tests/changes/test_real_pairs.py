import csv
import json

# The corpus's guesses are model-labelled, by rule. These are the pairs where reading the cards shows otherwise.
CORRECTED = {
    "a2a-registry--example-weather-bot--3f74dfb": "no",  # the old endpoint is still listed beside the new one
    "adaptive-bridge-builder--891feb9": "yes",  # its endpoint, nested in `communication`, moved to localhost
}


def test_a_real_edit_is_a_break_exactly_when_it_breaks_a_caller(compare_cards, shared_data):
    with (shared_data / "PAIRS.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len(rows) > 60
    for row in rows:
        old, new = (
            json.loads((shared_data / "pairs" / row["name"] / f"{side}.json").read_bytes()) for side in ("old", "new")
        )
        levels = {each.level for each in compare_cards(old, new)}
        assert ("breaking" in levels) == (CORRECTED.get(row["name"], row["breaking_guess"]) == "yes"), row["name"]
        if row["changes"].endswith("text-only"):
            assert levels <= {"cosmetic"}, row["name"]
