"""Values to bytes and back, for all that is stored.

A value becomes an *outline*, which is JSON, and *buffers*, which are the raw bytes of its arrays
and `bytes`. `outline` walks values and is the same for every user. What differs is where the
buffers go: `payload` puts them after the outline, and an iterator's state has them in it, as text.

Only plain data is encoded: numbers, text, built-in containers, and NumPy's arrays, scalars and
dtypes. Any other value is left to the caller, who may pickle it or refuse it. So decoding never
imports or calls what the bytes name, unless the caller does.
"""
