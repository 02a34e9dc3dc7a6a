"""How large a card of ours may be."""

MAX_SKILLS = 64
MAX_CARD_BYTES = 64 * 1024
MAX_REASON = 280  # characters of a degrade's reason that go on the card
