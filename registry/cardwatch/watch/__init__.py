"""Schedule, fetch, classify, store, alert, notify."""
