"""One person's machine: a quiet service, and programs that are pointed at it."""
