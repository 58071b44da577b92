"""The `patchbed` command: Invoke, with our tasks built in."""

import sys

if __name__ == "__main__" and not sys.flags.safe_path:
    # `python -m` has put the current directory first, and a kernel tree may have an invoke.py.
    del sys.path[0]

from patchbed import preloading

preloading.spare_the_collector()

# ruff: noqa: E402 (the imports below are what that is for)
import itertools
import re
from pathlib import Path

from invoke.collection import Collection
from invoke.exceptions import Exit, ParseError
from invoke.program import Program

from patchbed import discovery
from patchbed.files import printable
from patchbed.tasks import collection, usage
from patchbed.tasks.base import end_quietly_on_closed_pipe, exiting


class Patchbed(Program):
    def parse_collection(self) -> None:
        """Load the workspace's invoke.yaml, which Invoke skips if the tasks are built in."""
        with exiting():
            root = discovery.find(Path.cwd()).root
        self.namespace = collection(root)
        self.config.set_project_location(root)
        self.config.load_project()
        super().parse_collection()

    def parse_tasks(self) -> None:
        words, tasks = self.core.unparsed, self.collection.tasks
        if words[:1] == ["help"] and words[1:] and words[1] in tasks:
            self.print_task_help(words[1])  # Invoke would ask for that task's own arguments.
            raise Exit
        try:
            super().parse_tasks()
        except ParseError as error:
            if not (unknown := re.fullmatch(r"No idea what '(.*)' is!", str(error), re.DOTALL)):
                raise
            before = itertools.takewhile(lambda word: not word.startswith(unknown[1]), words)
            advice = usage.suggestion(unknown[1], before, tasks)
            raise ParseError(printable(f"patchbed: error: {advice}")) from None

    def print_help(self) -> None:
        print(usage.overview(self.collection.tasks), end="")

    def print_task_help(self, name: str) -> None:
        print(usage.of_task(name, self.collection.tasks), end="")

    def print_version(self) -> None:
        from importlib import metadata

        print(f"patchbed {metadata.version('patchbed')}")


def main() -> None:
    end_quietly_on_closed_pipe()  # --version prints before the tasks are loaded.
    Patchbed(namespace=Collection(), binary="patchbed", binary_names=["patchbed"]).run()


if __name__ == "__main__":
    main()
