"""The stored form of an iterator's state. Nothing here knows of any particular stage."""
