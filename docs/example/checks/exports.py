"""A check of your own. Copy it to checks/ in the workspace, and every review has it."""

from patchbed import Check, Context, Finding, Patch, Plan, Result

EXPORT = "EXPORT_SYMBOL("


class Exports(Check[Patch]):
    name = "exports"

    def why(self, patch: Patch, plan: Plan) -> str | None:
        return "it adds an export" if f"\n+{EXPORT}" in patch.diff else None

    def run(self, patch: Patch, context: Context) -> Result:
        findings = []
        for change in patch.changes:
            lines = patch.read(change.path).split("\n") if change.added else []
            for number in change.added:
                if lines[number - 1].startswith(EXPORT):
                    findings.append(Finding("consider EXPORT_SYMBOL_GPL", change.path, number))
        if findings:
            return Result.warned("it exports symbols to modules of any licence", findings)
        return Result.passed("it adds no such export")


CHECK = Exports()
