"""How often review's config reaches a random line of a random file, and how soon it is found.

    python tests/long/reach.py FOLDER [--files 100] [--compiled 20] [--seed 17] [--base 7.3]

The files are drawn from those that kbuild lists under allyesconfig, for any of the architectures.
Each gets a #warning inside a function, as a patch for which a review chooses its architecture and
config. kbuild itself then says whether it lists the object, and the compiler whether it warns.
"""

import argparse
import dataclasses
import random
import statistics
import time
from pathlib import Path

from patchbed.arch import ARCHES
from patchbed.kbuild import cmd_files, request
from patchbed.kbuild.series_base import SeriesBase
from patchbed.kconfig import conditionals
from patchbed.progress import SILENT
from patchbed.reviews import configuring
from patchbed.reviews.patches import NOT_THE_KERNEL, Patch, Submission
from patchbed.reviews.plan import Plan
from patchbed.reviews.testing.touched import FUNCTION
from patchbed.settings import BuildSettings
from patchbed.workspace import Workspace

MARK = "it was reached"


def lines_in_functions(tree, file):
    """Those after which a directive can stand."""
    text = conditionals.without_comments(tree.repo.read(tree.id, file))
    lines, code = text.split("\n"), conditionals.code_lines(file, text)
    spans = ([text.count("\n", 0, at) + 1 for at in f.span()] for f in FUNCTION.finditer(text))
    inside = (number for start, end in spans for number in range(start, end))
    return [n for n in inside if n in code and lines[n - 1].endswith((";", "{"))]


def draw(tree, builder, targets, rng, count):
    files = [f for f in tree.repo.list_files(tree.id) if f.endswith(".c")]
    drawn = rng.sample([f for f in files if not f.startswith(NOT_THE_KERNEL)], 2 * count)
    left = [f"{file[:-1]}o" for file in drawn]
    for target in targets:
        with builder.configured(target.as_variant("all"), tree) as kbuild:
            kbuild.make("allyesconfig")
            listed = kbuild.listed(left)
        left = [name for name in left if name not in listed]
    return [f for f in drawn if f"{f[:-1]}o" not in left and lines_in_functions(tree, f)][:count]


def with_warning(tree, file, line):
    repo, lines = tree.repo, tree.repo.read(tree.id, file).split("\n")
    lines.insert(line, f"#warning {MARK}")
    with repo.locked(SILENT):
        after = repo.with_file(tree.id, file, "\n".join(lines))
    return Patch(1, 1, file, "", "", "", tree, dataclasses.replace(tree, id=after))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    for name, default in ("files", 100), ("compiled", 20), ("seed", 17), ("base", "7.3"):
        parser.add_argument(f"--{name}", type=type(default), default=default)
    flags = parser.parse_args()
    workspace, rng = Workspace(flags.folder.absolute()), random.Random(flags.seed)
    wanted = BuildSettings(base=flags.base)
    tree = request.base_tree(workspace, wanted, SILENT)
    # Object trees apart, so that those of the usual kernels stay as they are.
    each = (dataclasses.replace(wanted, arch=name) for name in ARCHES)
    targets = [request.target_for(workspace, one, []).as_variant("reach") for one in each]
    builder = request.builder_for(workspace, wanted, SILENT)

    seconds, listed, fired, compiled = [], 0, 0, 0
    files = draw(tree, builder, targets, rng, flags.files)
    for file in files:
        patch = with_warning(tree, file, line := rng.choice(lines_in_functions(tree, file)))
        started = time.monotonic()
        submission = Submission(SeriesBase(tree, [], "", "", ""), file, [patch])
        target = configuring.find(Plan(submission, targets, 0, False), builder).target
        with builder.configured(target, patch.after) as kbuild:
            seconds.append(time.monotonic() - started)
            objects = kbuild.listed([f"{file[:-1]}o"])
            result = "listed" if objects else "NOT LISTED"
            listed += bool(objects)
            if objects and compiled < flags.compiled:
                cmd_files.remove(kbuild.files, *objects)
                printed = kbuild.make(*objects, check=False)
                warned = any(f"{file}:{line + 1}:" in text and MARK in text for text in printed)
                compiled, fired = compiled + 1, fired + warned
                result += ", and it warns" if warned else ", but NO WARNING"
        arch = target.arch.name
        print(f"{file}:{line + 1} {arch} {seconds[-1]:.1f} s: {result}", flush=True)
    print(f"{listed} of {len(files)} listed, {fired} of {compiled} warned")
    print(f"seconds to a config: median {statistics.median(seconds):.1f}, most {max(seconds):.1f}")


if __name__ == "__main__":
    main()
