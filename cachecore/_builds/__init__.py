"""The engine's cold side, which it calls after a miss: tasks, event loops and deadlocks."""
