"""The one way out: limits, address policy, credentials, DNS, discovery, and URL to snapshot."""
