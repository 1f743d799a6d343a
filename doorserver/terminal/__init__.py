"""Terminal input decoding and frame rendering. This package performs no I/O."""
