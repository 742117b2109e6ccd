"""Campaigns: their plans, their plants and probes, and where each stands."""
