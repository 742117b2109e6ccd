"""A simulated vendor that really trains, and the demo that audits it."""
