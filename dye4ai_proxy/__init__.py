"""Finds out whether an AI vendor trains on your traffic."""
