"""Experiments on the watermarks. Each has an unmarked and a wrong-key control."""
