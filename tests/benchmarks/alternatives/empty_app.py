"""An empty Textual app. With --headless it exits once it is ready."""

import sys

from textual.app import App
from textual.widgets import Static

HEADLESS = "--headless" in sys.argv


class Empty(App):
    def compose(self):
        yield Static("ready")

    def on_ready(self):
        if HEADLESS:
            self.exit()


Empty().run(headless=HEADLESS)
