"""Scheduled jobs, bulletins, restoring, and checks of the database and the clock."""
