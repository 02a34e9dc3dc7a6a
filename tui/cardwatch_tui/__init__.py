"""The terminal interface: the dashboard, the commands and the demo."""
