"""Delivering what the outbox holds to webhooks, chat, e-mail and pagers."""
