"""Taking the reviewer's machine out of what the reply and the page quote from tools and tests."""

import getpass
import re
import socket
import tempfile
from collections.abc import Iterable
from pathlib import Path

from patchbed import cache

HIDDEN = "[...]"
URL_WITH_SECRETS = re.compile(r"\b[a-z][a-z+]*://(\S*[@?]|/)\S*")
# An absolute path, also directly after a compiler's flag, as in -I/usr/include.
PATH = re.compile(r"(?:(?<![\w./)*<>\]+-])(?<!:(?=//))|(?<=\s-[A-Za-z]))~?/[\w.][^\s:'\"`,;)]*")
IN_EVERY_KERNEL = ("/proc/", "/sys/", "/dev/")  # Such paths are the guest's.
# These names tell nothing about a machine, and are everyday words in a review.
COMMON_NAMES = {"root", "user", "test", "build", "kernel", "linux", "host", "localhost", "patchbed"}


class Filter:
    def __init__(self, local: Iterable[str | Path], source: str = "") -> None:
        """`local` has the folders in use, and `source` is the tree's. Names may have spaces."""
        local = [*local, source]
        known = map(str, [*local, cache.root(), Path.cwd(), Path.home(), tempfile.gettempdir()])
        longest_first = sorted((text for text in known if len(text) > 1), key=len, reverse=True)
        self.local = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, longest_first))})[^\s:'\"]*")
        # How a stack trace or a compiler's error names a file of the user's tree.
        self.users_tree = re.compile(rf"(?<![^\s(]){re.escape(source or HIDDEN)}/(?=\w\S*:\d)")
        self.checkout = re.compile(
            rf"{re.escape(str(cache.root()))}/sources/\w+/(\w+/)?linux/(\.obj[^/]*/)?"
        )
        host = socket.gethostname()
        names = {host, host.partition(".")[0], getpass.getuser()} - COMMON_NAMES
        self.names = sorted(names, key=len, reverse=True)

    def of_config(self, text: str) -> str:
        """The other paths in a config are the guest's."""
        return self.local.sub(HIDDEN, URL_WITH_SECRETS.sub(HIDDEN, text))

    def __call__(self, text: str) -> str:
        text = URL_WITH_SECRETS.sub(HIDDEN, text)
        text = self.checkout.sub("", text)  # What remains is a path within the kernel's tree.
        text = self.users_tree.sub("", text)
        text = self.local.sub(HIDDEN, text)
        text = PATH.sub(lambda path: path[0] if _is_guests(path[0]) else HIDDEN, text)
        for name in self.names:
            text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", HIDDEN, text)
        return text


def _is_guests(path: str) -> bool:
    return path.startswith(IN_EVERY_KERNEL) and not path.startswith("/dev/shm/")
