"""The built-in games, and the catalogue of installed games."""
