"""Building, sending and checking one request to a skill."""
