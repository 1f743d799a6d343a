"""Presence, chat, notices, and the delivery of events between processes."""
