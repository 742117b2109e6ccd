"""Marks in a model's answers that pass to any model distilled from them.

`signals` holds the mathematics and loads no torch. `models` wraps a network in it.
"""
