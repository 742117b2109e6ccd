"""Recorded traffic: reading it, and judging it as the gateway would."""
