"""Small things that the engine and all above it may use."""
