"""The running service: its parts, its further workers, and its process."""
