"""Experiments: the product's own dyes and scores, against vendors' recipes."""
