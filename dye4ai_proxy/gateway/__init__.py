"""The listeners that relay employees' traffic, and the one tap that watches it."""
