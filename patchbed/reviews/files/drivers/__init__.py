"""Programs that run in a fetched Python, in the sandbox, and so import nothing of patchbed's.

Each reads a request as JSON from its standard input, and prints its answer as JSON.
"""
