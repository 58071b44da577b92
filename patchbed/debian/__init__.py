"""Debian's packages, unpacked into the cache: for the guest, and for tools that the host lacks."""
