"""Running a review, and reading its reports."""

import json

import mails

REPORTS = "build/results/review"
CLEAN = 'print "total: 0 errors, 0 warnings\\n";\n'  # a checkpatch.pl that has no complaint


def review(box, *arguments, status):
    outcome = box.invoke("review", "--json", *(arguments or ["--series", "mine"]))
    assert outcome.status == status, outcome.out + outcome.err
    assert outcome.out == (box.root / REPORTS / "review.json").read_text()
    result = json.loads(outcome.out)
    for part in (result, *result["patches"]):
        for check in part["checks"]:
            if check["status"] != "not run":  # That may be nobody's fault.
                assert check["at_fault"] == ("series" if check["status"] == "failed" else None)
    return result


def reply(box):
    return (box.root / REPORTS / "reply.txt").read_text()


def checks(part):
    return {check["name"]: check for check in part["checks"]}


def having(result, status):
    return [
        (patch["number"], check["name"])
        for patch in result["patches"]
        for check in patch["checks"]
        if check["status"] == status
    ]


def only(names):
    """The arguments for some checks of the series `mine`."""
    return "--series", "mine", "--checks", names


def as_mailed(box, *patches, day=1, title="A series", prefix="PATCH", headers=()):
    """A cover letter and some patches for box.series(), as a list would deliver them."""
    folder, posted = box.series("posted", *patches), mails.series(prefix, len(patches), day, title)
    files, total = sorted(folder.iterdir()), len(patches)
    for number, ((subject, *_), file) in enumerate(zip(patches, files, strict=True), start=1):
        body = file.read_text().partition("\n\n")[2]
        posted[number] = posted[number].but(
            subject=f"[{prefix} {number}/{total}] {subject}", body=body
        )
        file.unlink()
    folder.rmdir()
    return [mail.but(headers=tuple(headers)) for mail in posted]
