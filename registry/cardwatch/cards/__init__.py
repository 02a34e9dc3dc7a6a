"""Bytes to Card: the readers for every dialect, the one model, and document lint. No I/O."""
