"""How the audit is watched: the dashboard, metrics, and alerts."""
