"""Key bindings, from which the key bar, the help page and the palette are all built."""

from textual.binding import Binding

Keys = list[Binding | tuple[str, str] | tuple[str, str, str]]


def key(keys: str, action: str, label: str, help_text: str = "", *, show: bool = False) -> Binding:
    """With priority, keys act in the order they were typed, however fast they come."""
    return Binding(keys, action, label, show=show, priority=True, tooltip=help_text or label.capitalize())
