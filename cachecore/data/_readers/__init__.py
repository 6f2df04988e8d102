"""The parts that `_iterators.pyx` includes. Nothing here is imported at run time."""
