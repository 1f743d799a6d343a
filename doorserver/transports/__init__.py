"""Network listeners and their protocols. `ConnectionManager` admits the calls of all of them."""
