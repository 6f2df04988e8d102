"""The parts that _core.pyx includes. They are compiled into it and left out of the wheel."""
