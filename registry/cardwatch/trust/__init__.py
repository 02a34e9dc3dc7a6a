"""Canonical forms, verifying, signing and key pins. No I/O."""
