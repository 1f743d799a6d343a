"""The screens of a call. Each is an async function that returns when the caller leaves it."""
