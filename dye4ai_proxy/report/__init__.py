"""HTML pages that stand alone: no script, and nothing fetched."""
