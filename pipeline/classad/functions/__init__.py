"""The built-in functions: HTCondor's and gLite's. `calls` is the way in."""
