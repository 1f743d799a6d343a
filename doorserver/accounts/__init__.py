"""Player accounts, remote boards and authentication."""
