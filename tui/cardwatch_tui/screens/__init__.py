"""The main screen with its views, and the dialogs that open over it."""
