"""The one process per registry that polls, serves and notifies."""
