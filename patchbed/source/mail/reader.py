"""Reading a series from whatever --mail or --msgid names."""

from pathlib import Path

from patchbed.errors import BadInput
from patchbed.progress import Progress
from patchbed.source.mail import archive, bare_diff, mailbox, message, pull, selection
from patchbed.source.mail.series import MailedSeries
from patchbed.source.mail.thread import Threads


def read(progress: Progress, *, mail: str, msgid: str) -> MailedSeries:
    if bool(mail) == bool(msgid):
        raise BadInput("give either --mail PATH or --msgid ID")
    return from_path(Path(mail), progress) if mail else from_msgid(msgid, progress)


def from_path(path: Path, progress: Progress) -> MailedSeries:
    """Read an mbox, a maildir, one message or diff, or a folder of them."""
    files = mailbox.read(path)
    if not files:
        raise BadInput(f"{path} holds no mail, and so no patch")
    if len(files) == 1 and (request := message.unmailed_pull_request(files[0])):
        return pull.fetch(request, progress)
    if mailbox.is_quilt(path) or not all(file.is_mail for file in files):
        return bare_diff.read(files, progress, ordered=mailbox.is_quilt(path))
    return _from_threads(str(path), Threads(map(message.parse, files)), "", progress)


def from_msgid(msgid: str, progress: Progress) -> MailedSeries:
    """Fetch the thread of a message id or URL. If it holds several series, the id picks one."""
    msgid, files = archive.fetch(msgid, progress)
    threads = Threads(map(message.parse, files))
    return _from_threads(f"the thread of {msgid}", threads, msgid, progress)


def _from_threads(source: str, threads: Threads, msgid: str, progress: Progress) -> MailedSeries:
    named = threads.by_id.get(msgid)
    if request := selection.pull_request(source, threads, named, progress):
        return pull.fetch(request, progress)
    return selection.series(source, threads, named, progress)
