"""A campaign's plan and its signed record, and all that follows from them. No I/O.

The daemon writes a record with these rules, and the verifier replays it with the same ones.
"""
