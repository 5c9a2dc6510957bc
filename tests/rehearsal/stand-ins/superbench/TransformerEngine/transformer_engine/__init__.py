"""A stand-in for Transformer Engine."""
