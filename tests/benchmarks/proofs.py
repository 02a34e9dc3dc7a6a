"""Verdicts and time on the corpus of schema pairs, through the prover's process as the product uses it."""

import json
import time
from pathlib import Path

from cardwatch.changes.rules import RULES, Level
from cardwatch.proofs.processes.prover import ProcessProver
from tests.benchmarks.measure import duration, percentile, report

CORPUS = Path(__file__).parents[3] / "shared" / "data" / "schema-pairs"


def run(_folder):
    if not CORPUS.is_dir():
        report("schema pairs", "skipped", "the corpus is not beside this checkout")
        return
    prover = ProcessProver()
    prover.compare({"type": "string"}, {"type": "integer"}, "input")
    for name in ("tools", "suite"):
        times, breaks, safe = [], [], []
        for pair in map(json.loads, (CORPUS / f"{name}.jsonl").read_text().splitlines()):
            started = time.perf_counter()
            found = prover.compare(pair["old"], pair["new"], "input")
            times.append(time.perf_counter() - started)
            alerting = [each for each in found if RULES[each.rule].level.at_least(Level.REVIEW)]
            if pair["narrowed"] is not None:
                (breaks if pair["narrowed"] else safe).append(alerting)
        proved = sum(any(each.proof for each in found) for found in breaks)
        quiet = sum(all(each.rule == "input-field-removed" for each in found) for found in safe)
        wrongly_breaking = sum(any(each.proof for each in found) for found in safe)
        report(f"{name}: breaks with a witness", f"{proved}/{len(breaks)}", f"{breaks.count([])} called safe")
        report(
            f"{name}: safe pairs that are quiet, removed arguments aside",
            f"{quiet}/{len(safe)}",
            f"{wrongly_breaking} called breaking",
        )
        report(f"{name}: median time a pair", percentile(times, 0.5), f"p99 {duration(percentile(times, 0.99))}")
    prover.close()
