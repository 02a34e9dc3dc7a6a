"""Cards, alerts and diffs as lines of styled text. Nothing here knows a widget or reads the registry."""
