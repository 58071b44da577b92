"""Whatever a guest prints is streamed or has a limit."""

import io
import json
import tarfile
import tracemalloc

import fake_guest
import pytest

from patchbed.errors import BadInput
from patchbed.guest import archive, console
from patchbed.runs import as_json, long_log
from patchbed.runs.report import Case, Report


def test_json_has_all_of_a_long_output_and_junit_says_where_it_is(box):
    box.build()
    lines = 200_000

    outcome = box.invoke(
        "run", "--json", f"yes 'é\"\r' | head -n {lines * 2}; printf '\\377'; false"
    )

    assert json.loads(outcome.out)["tests"][0]["log"] == 'é"\r\n' * lines * 2 + "\ufffd"
    junit, whole = (box.root / "build/results" / name for name in ("junit.xml", "command.log"))
    left_out = whole.stat().st_size - 2 * long_log.END_BYTES
    assert (
        f"{left_out} bytes are left out here. All of the output is in {whole}" in junit.read_text()
    )


def test_json_has_what_was_printed_before_the_guest_was_lost(box):
    box.build()

    outcome = box.invoke("run", "--json", "echo last words; provoke panic")

    assert (outcome.status, json.loads(outcome.out)["tests"][0]["log"]) == (4, "last words\n")


def test_a_long_log_is_never_in_memory(tmp_path):
    size, path = 16 << 20, tmp_path / "log"
    tracemalloc.start()
    with long_log.opened(path) as file:
        file.truncate(size)
        case = long_log.attached(Case("test"), file, path)
    printed = sum(map(len, as_json.pieces(Report(None, "suite", Case("boot"), (case,)))))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert printed > size * len(r"\u0000")
    assert peak < size / 4


def test_a_selftest_that_prints_too_much_is_given_up(bed, monkeypatch):
    monkeypatch.setenv("INVOKE_VM_OUTPUT_LIMIT", "1")
    bed.release_with({"tools/testing/selftests/demo/first": "head -c 2M /dev/zero\n"})
    bed.build()

    outcome = bed.invoke("selftests", "--collection", "demo", "--json")

    first, second = json.loads(outcome.out)["tests"]
    assert (outcome.status, first["outcome"], second["outcome"]) == (4, "hung", "passed")
    assert first["reason"] == "the guest printed over 1 MiB (vm.output_limit)"


def test_a_long_console_is_read_in_pieces_and_no_report_is_missed(tmp_path, monkeypatch):
    monkeypatch.setattr(console, "PIECE_BYTES", 20_000)
    filler = "[ 1.0] é\n" * 9000
    text = filler.join(fake_guest.PRINTED[kind] for kind in ("warn", "warn", "other"))
    (path := tmp_path / "console").write_text(text)
    log = console.Console(path)

    assert "".join(log.pieces()) == log.unread()
    assert max(map(len, log.pieces())) <= 20_000
    assert ["another_function" in report.headline for report in log.reports()] == [False, True]


@pytest.mark.parametrize(
    "kind", [tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE, tarfile.GNUTYPE_SPARSE]
)
def test_a_fetch_reads_no_endless_header(tmp_path, kind):
    header = tarfile.TarInfo("file")
    header.type, header.size = kind, 1 << 40

    with pytest.raises(BadInput, match="a header that the guest's tar does not write"):
        archive.unpack(io.BytesIO(header.tobuf(tarfile.GNU_FORMAT)), "file", tmp_path)
