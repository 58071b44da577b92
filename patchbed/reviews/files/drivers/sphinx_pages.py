"""Have Sphinx read only some pages of the kernel's manual, and resolve their references."""

# mypy: disable-error-code="import-not-found, import-untyped"
import json
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from docutils import nodes
from docutils.parsers.rst.states import RSTState
from sphinx.application import Sphinx
from sphinx.highlighting import PygmentsBridge
from sphinx.util.console import nocolor
from sphinx.util.docutils import docutils_namespace, patch_docutils

TOP = Path.cwd()
MANUAL = TOP / "Documentation"

request = json.load(sys.stdin)
warnings: list[str] = []


class Warnings:
    """The stream for Sphinx's warnings, each of which it writes at once."""

    def write(self, text: str) -> None:
        warnings.append(text.replace(f"{TOP}/", "").strip())

    def flush(self) -> None:
        pass


def name_of(page: str) -> str:
    return page.removeprefix("Documentation/").rpartition(".")[0]


def leave_out_other_sources(app: Any, name: str, text: list[str]) -> None:
    """Make a comment of each other kernel-doc directive. A page with dozens takes minutes."""

    def directive(found: re.Match[str]) -> str:
        return found[0] if os.path.normpath(found[1]) in request["sources"] else ".. left out"

    text[0] = re.sub(r"\.\. +kernel-doc:: *(\S+)", directive, text[0])


def leave_out_other_abi_files() -> None:
    """One page has the text of hundreds."""
    parse = RSTState.nested_parse

    def nested_parse(self: Any, block: Any, input_offset: int, *more: Any, **options: Any) -> Any:
        file = str(block.source(0)).partition("ABI/")[2] if len(block) else ""
        if file and f"Documentation/ABI/{file}" not in request["sources"]:
            return input_offset
        return parse(self, block, input_offset, *more, **options)

    RSTState.nested_parse = nested_parse


def check(app: Any) -> None:
    env, std = app.env, app.env.get_domain("std")
    names = [name for name in map(name_of, request["pages"]) if name in env.found_docs]
    for label, page, has_title in request["labels"]:
        std.anonlabels[label] = name_of(page), label
        if has_title:
            std.labels[label] = name_of(page), label, label
    app.emit("env-before-read-docs", env, names)
    for name in names:
        app.builder.read_doc(name)
    for name in env.found_docs.difference(names):
        env.all_docs[name], env.titles[name] = 0, nodes.title(text=name)

    highlighter = PygmentsBridge("html")
    for name in names:
        env.apply_post_transforms(doctree := env.get_doctree(name), name)
        for block in doctree.findall(nodes.literal_block):
            if block.rawsource == block.astext():
                language, force = block.get("language", "default"), block.get("force", False)
                highlighter.highlight_block(block.rawsource, language, force=force, location=block)


os.environ |= {"srctree": str(TOP), "PYTHONDONTWRITEBYTECODE": "1"}
nocolor()
leave_out_other_abi_files()
with tempfile.TemporaryDirectory() as output, patch_docutils(MANUAL), docutils_namespace():
    os.environ["BUILDDIR"] = output
    sphinx = Sphinx(MANUAL, MANUAL, output, output, "dummy", status=None, warning=Warnings())
    sphinx.config.kerneldoc_srctree = str(TOP)
    if "kerneldoc_bin" in sphinx.config:
        sphinx.config.kerneldoc_bin = str(TOP / "scripts/kernel-doc")
    sphinx.connect("source-read", leave_out_other_sources)
    warnings.clear()  # Those so far are about the host, such as that it has no LaTeX.
    check(sphinx)
print(f"\n{json.dumps(warnings)}")
