"""The threads and executors on which readers run calls. Nothing here knows of stages."""
