"""The real tree's selftests."""

import json


def test_the_series_own_selftests_pass(user):
    wanted = "output_data,output_sample,#1 perf_read_sample:FAIL"

    report = json.loads(user.invoke("selftests", "--only", wanted, "--json", timeout=900).stdout)

    assert {test["name"]: test["outcome"] for test in report["tests"]} == dict.fromkeys(
        ["output_data", "output_sample", "perf_read_sample"], "passed"
    )


def test_an_unknown_name_gets_the_nearest(user):
    assert "Nearest: ringbuf" in user.invoke("selftests", "--only", "rinbguf", status=2).stderr
