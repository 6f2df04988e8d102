"""Results that outlive the process. Nothing here is imported until a store is used.

What made a result    keys, code, snapshot, lazy, libraries, files, recorder, tracker
Its bytes             secret, values, entry
Where they go         backend, and its two kinds: folder (with leases and log) and redis
One function's        function, and for each of its misses a keeper
"""
