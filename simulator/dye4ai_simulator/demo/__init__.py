"""`dye4ai demo`: the whole loop, on one machine, in a throwaway home."""
