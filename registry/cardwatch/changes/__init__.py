"""Two snapshots in, changes out: rules, proofs and needs. No I/O; the prover is passed in."""
