"""Results that outlive the process. Nothing here is imported until a store is used.

What made a result    keys, code, snapshot, lazy, libraries, files, recorder, tracker
Its bytes             secret, values, entry
Where they go         backend, and its two kinds: folder (with leases and log) and redis
One function's        function, _hits, and for each of its misses a keeper, which takes its turn
Without a store       memory_keeper, for a function that a tracked one calls
"""
