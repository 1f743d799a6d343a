def is_waiting_for_key(caller):
    """Return whether the caller's screen has handled all input and wakeups so far."""
    is_reading = caller._waiter and not caller._waiter.done()
    has_requested_key = caller._on_key_ready and not caller._is_wakeup_pending
    return bool(is_reading or has_requested_key) and not caller.has_pending_keys
