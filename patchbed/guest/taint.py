"""The kernel's taint flags, as far as they mean that something went wrong."""

# By bit number, as in kernel/panic.c and Documentation/admin-guide/tainted-kernels.rst.
LETTERS = "PFSRMBUDAWCIOELKXTNJ"

# The other flags tell what was loaded or forced, or what the hardware is like.
TROUBLE: dict[str, str] = {
    "M": "a processor reported a machine check",
    "B": "a bad page or corrupt memory was found",
    "D": "the kernel died in an oops or a BUG()",
    "W": "the kernel issued a warning",
    "L": "a soft lockup occurred",
}


def trouble(value: int) -> str:
    """The letters of TROUBLE that are set in a value of /proc/sys/kernel/tainted."""
    return "".join(
        letter for bit, letter in enumerate(LETTERS) if value >> bit & 1 and letter in TROUBLE
    )
