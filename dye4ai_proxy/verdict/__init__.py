"""From answers to p-values to a verdict. `docs/statistics.md` gives the reasoning."""
