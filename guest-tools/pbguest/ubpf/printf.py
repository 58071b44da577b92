"""C's printf for an interpreted program, whose format and pointers cannot be trusted."""

import re
from collections.abc import Callable, Iterable

from pbguest.ubpf.machine import signed
from pbguest.ubpf.memory import Fault, Memory

MAX_FIELD = 1 << 16

_CONVERSION = re.compile(
    rb"""%
    (?P<flags> [-+\ \#0]* )
    (?P<width> \* | \d* )
    (?: \. (?P<precision> \* | \d* ) )?
    (?P<length> hh | ll | [hljztL]? )
    (?P<kind> .? )""",
    re.VERBOSE | re.DOTALL,
)
_BITS = {b"hh": 8, b"h": 16, b"": 32} | dict.fromkeys((b"l", b"ll", b"j", b"z", b"t", b"L"), 64)
_DIGITS = {b"d": b"%d", b"i": b"%d", b"u": b"%d", b"o": b"%o", b"x": b"%x", b"X": b"%X"}
_REFUSED = {
    b"": "the format ends in the middle of it",
    b"n": "printf may not write to memory",
} | {bytes([kind]): "BPF has no floating point" for kind in b"aAeEfFgG"}


def render(memory: Memory, format_address: int, args: Iterable[int]) -> bytes:
    """What printf would print. `args` are the registers that follow the format."""
    remaining = iter(args)

    def take() -> int:
        if (value := next(remaining, None)) is None:
            raise Fault("no argument is left for it")
        return value

    def replace(conversion: re.Match[bytes]) -> bytes:
        try:
            return _convert(conversion, take, memory)
        except Fault as fault:
            shown = conversion[0].decode(errors="replace")
            raise Fault(f"printf's {shown!r}: {fault.message}") from None

    return _CONVERSION.sub(replace, memory.string(format_address))


def _convert(conversion: re.Match[bytes], take: Callable[[], int], memory: Memory) -> bytes:
    flags, length, kind = conversion.group("flags", "length", "kind")
    if conversion[0] == b"%%":
        return b"%"
    if kind not in _DIGITS and (length or kind not in (b"c", b"s", b"p")):
        raise Fault(_REFUSED.get(kind, "there is no such conversion here"))

    width = _amount(conversion["width"], take)
    if width < 0:
        flags, width = flags + b"-", -width
    precision = None if conversion["precision"] is None else _amount(conversion["precision"], take)
    if precision is not None and precision < 0:
        precision = None
    if max(width, 0 if kind == b"s" else precision or 0) > MAX_FIELD:
        raise Fault(f"a field may take at most {MAX_FIELD} bytes")

    value = take()
    if kind == b"c":
        text = bytes([value & 0xFF])
    elif kind == b"s":
        text = memory.string(value, precision)
    elif kind == b"p":
        text = _integer(value, b"x", 64, flags + b"#", width, precision) if value else b"(nil)"
    else:
        text = _integer(value, kind, _BITS[length], flags, width, precision)
    return text.ljust(width) if b"-" in flags else text.rjust(width)


def _amount(text: bytes, take: Callable[[], int]) -> int:
    """A width or a precision. Ten digits are already too many, and int() has a limit."""
    return signed(take(), 32) if text == b"*" else int(text.lstrip(b"0")[:10] or 0)


def _integer(
    value: int, kind: bytes, bits: int, flags: bytes, width: int, precision: int | None
) -> bytes:
    if kind in b"di":
        value = signed(value, bits)
        prefix = b"-" if value < 0 else b"+" if b"+" in flags else b" " if b" " in flags else b""
    else:
        value &= (1 << bits) - 1
        prefix = b"0" + kind if value and kind in b"xX" and b"#" in flags else b""

    digits = _DIGITS[kind] % abs(value) if value else b""
    digits = digits.zfill(1 if precision is None else precision)
    if kind == b"o" and b"#" in flags and not digits.startswith(b"0"):
        digits = b"0" + digits
    if b"0" in flags and b"-" not in flags and precision is None:
        digits = digits.zfill(width - len(prefix))
    return prefix + digits
