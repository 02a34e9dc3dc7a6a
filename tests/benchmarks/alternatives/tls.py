"""The best case of Python's `ssl`, whatever curve the system's OpenSSL is set to prefer."""

import ssl


def fastest_context():
    context = ssl.create_default_context()
    context.set_ecdh_curve("X25519")
    return context
