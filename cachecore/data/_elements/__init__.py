"""What is done to the values in an element, leaf by leaf. Nothing here knows of stages."""
