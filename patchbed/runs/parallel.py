"""Running several judges' work at once, and ending it all on an error or on Ctrl-C."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

from patchbed import background
from patchbed.runs.judge import Judge


def run(work: Callable[[Judge], None], judges: Sequence[Judge]) -> None:
    """The first judge works in this thread, which is the one that gets Ctrl-C."""
    first, *others = judges
    with ExitStack() as stack:
        begun = (background.doing(partial(work, j), niceness=0, abort=j.abort) for j in others)
        waits = list(map(stack.enter_context, begun))
        work(first)
        for wait in waits:
            wait()
