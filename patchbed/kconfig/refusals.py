"""Why Kconfig did not grant an option. Kconfig itself does not say."""

import re
from collections.abc import Iterator, Mapping, Sequence

from patchbed.errors import BadInput, unknown
from patchbed.kconfig.fragments import Option
from patchbed.kconfig.parsing import Kconfig


def error(refused: Sequence[Option], kconfig: Kconfig, final: Mapping[str, str]) -> BadInput:
    lines = ["Kconfig did not grant what was asked for"]
    for option in refused:
        if option.name in kconfig.entries:
            lines.append(f"{option} ({option.origin}) came out as {final.get(option.name, 'n')}:")
            lines += [f"  {reason}" for reason in dict.fromkeys(_reasons(option, kconfig, final))]
        else:
            spelled = [name for name in kconfig.entries if name.lower() == option.name.lower()]
            kind = f"Kconfig option for {kconfig.arch.name}"
            cause = unknown(kind, option.name, spelled or kconfig.entries)
            lines.append(f"{option} ({option.origin}): {cause}")
    return BadInput("\n".join(lines))


def in_brief(option: Option, kconfig: Kconfig, final: Mapping[str, str]) -> str:
    if option.name not in kconfig.entries:
        return f"{option}: the tree has no such option for {kconfig.arch.name}"
    reason = next(_reasons(option, kconfig, final))
    return f"{option} came out as {final.get(option.name, 'n')}: {reason}"


def _reasons(option: Option, kconfig: Kconfig, final: Mapping[str, str]) -> Iterator[str]:
    def with_values(condition: str) -> str:
        return re.sub(
            r"\b[A-Z0-9_]*[A-Z]\w*", lambda m: f"{m[0]} [={final.get(m[0], 'n')}]", condition
        )

    selectors = (name for name, _ in kconfig.selectors.get(option.name, ()))
    if enabled := [name for name in selectors if final.get(name, "n") != "n"]:
        yield f"it is selected by {', '.join(dict.fromkeys(enabled))}"
    for rival in kconfig.chosen_over(option.name, final):
        yield f"it is one of a choice, which went to {rival}"
    for entry in kconfig.entries[option.name]:
        # A plain symbol that is built in cannot be the reason.
        if doubtful := [with_values(c) for c in entry.conditions if final.get(c) != "y"]:
            yield f"it depends on {', and on '.join(doubtful)}"
        if entry.prompt is None:
            yield "it has no prompt, so only other options can change it"
        elif conditions := entry.prompt_conditions:
            yield f"it can be changed only if {with_values(' && '.join(conditions))}"
        yield f"see {entry.place} for its type and range"
