"""The few widgets that every view is built from."""
