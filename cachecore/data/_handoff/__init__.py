"""What a Dataset takes from other libraries, and hands to them.

A module that imports Keras, torch or pyarrow is itself imported only by the method that needs it.
"""
