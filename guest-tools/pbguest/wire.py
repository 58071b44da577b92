"""What JSON lacks for calls between the host and the agent. It carries data, never code."""

import binascii
from typing import Any

BYTES = "$bytes"
RECORD = "$record"
HANDLE = "$handle"

AGENT = 0  # the agent's handle for itself


def encode(value: object) -> object:
    if isinstance(value, bytes | bytearray):
        return {BYTES: binascii.b2a_base64(value, newline=False).decode()}
    if isinstance(value, set | frozenset | range):
        return list(value)
    raise TypeError(f"cannot send a {type(value).__name__}")


def decode(value: dict[str, Any]) -> object:
    return binascii.a2b_base64(value[BYTES]) if BYTES in value else value
