"""Hosting of third-party doors: native programs, DOS programs and links to remote servers."""
