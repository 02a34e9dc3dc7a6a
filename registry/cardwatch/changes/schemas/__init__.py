"""Proofs about JSON Schemas. Time and memory are unbounded here; `cardwatch.prover` bounds them."""
