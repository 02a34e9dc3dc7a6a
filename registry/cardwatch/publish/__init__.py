"""Our own cards: generate, gate, overlay, sign, write, serve and read back."""
