from patchbed.guest.console import Console


def test_a_marker_that_has_not_come_takes_nothing(tmp_path):
    log = Console(tmp_path / "log")
    log.path.write_text("one\r\nmar")
    assert log.read_through("mark") is None

    log.path.write_text("one\r\nmark\r\ntwo")
    assert (log.read_through("mark"), log.unread()) == ("one\nmark", "\ntwo")
