"""Living in a process: threads, forks, the exit, and caches that go to other processes."""
