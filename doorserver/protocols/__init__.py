"""Parsers and encoders for wire protocols and drop files.

This module must import nothing, because the relay client loads it for every call.
"""
