"""The manual agrees with the code: its links, its commands, and its lists of flags and settings."""

import dataclasses
import re
import shlex
from pathlib import Path

import pytest
import yaml

from patchbed import settings
from patchbed.tasks import collection

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE = re.compile(r"(?s)```.*?```")
COMMAND = re.compile(r"(?m)(?:^(?:\$ )?(?:\w+=\S+ )*|`)(?:patchbed|invoke) ([a-z][^`\n]*)")


@pytest.fixture(scope="module")
def flags():
    def spellings(flag):
        name = flag.names[0]
        return [f"-{name}"] if len(name) == 1 else [f"--{name}", f"--no-{name}"]

    return {
        name: [spellings(flag) for flag in task.get_arguments() if not flag.positional]
        for name, task in collection(ROOT).tasks.items()
    }


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", CODE.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    def is_broken(file, anchor):
        target = page.parent / file if file else page
        return not target.exists() or (anchor and anchor not in anchors(target))

    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())

    assert [link for link in links if is_broken(*link)] == []


def test_the_readme_lists_each_page():
    readme = PAGES[0].read_text()

    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_each_flag_in_a_command_belongs_to_its_task(flags):
    wrong, count = [], 0
    for line in (line for page in PAGES for line in COMMAND.findall(page.read_text())):
        task = None
        for word in shlex.split(line.partition(" -- ")[0], comments=True):
            task = word if word in flags else task
            if task and word.startswith("-"):
                count += 1
                wrong += [] if any(word in names for names in flags[task]) else [(word, line)]

    assert (wrong, count > 100) == ([], True)


def test_each_flag_is_on_a_page_that_names_its_task(flags):
    def is_documented(task, names):
        texts = (page.read_text() for page in PAGES)
        flag = re.compile(rf"(?<![\w-])({'|'.join(names)})(?![\w-])")
        return any(re.search(rf"[` ]{task}[` ]", text) and flag.search(text) for text in texts)

    pairs = [(task, names) for task in flags for names in flags[task]]

    assert [(task, names[0]) for task, names in pairs if not is_documented(task, names)] == []


def test_each_setting_is_listed_with_its_default():
    listed = {"build": {}, "vm": {}}
    for page in ("commands", "bases"):
        [block] = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / f"docs/{page}.md").read_text())
        for section, values in yaml.safe_load(block).items():
            listed[section] |= values

    defaults = {name: dataclasses.asdict(kind()) for name, kind in settings.SECTIONS.items()}
    defaults["build"]["arch"] = "x86_64"  # It is the host's.
    assert listed == defaults
