"""The operations of a Dataset: one class for each, and one family of them to a file.

`stage.py` says what such a class holds.
"""
