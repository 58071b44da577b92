"""The `patchbed` command: Invoke, with our tasks built in."""

import sys

if __name__ == "__main__" and not sys.flags.safe_path:
    # `python -m` has put the current directory first, and a kernel tree may have an invoke.py.
    del sys.path[0]

from pathlib import Path

from invoke.collection import Collection
from invoke.program import Program

from patchbed import discovery
from patchbed.tasks import collection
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

    def print_version(self) -> None:
        from importlib import metadata

        print(f"patchbed {metadata.version('patchbed')}")


def main() -> None:
    end_quietly_on_closed_pipe()  # --version prints before the tasks are loaded.
    Patchbed(namespace=Collection(), binary="patchbed", binary_names=["patchbed"]).run()


if __name__ == "__main__":
    main()
