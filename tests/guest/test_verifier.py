import pytest

# Each helper's series, the section of a program that may call it, and good arguments.
HELPERS = {
    "perf_event_read_sample": ("read-sample", "perf_event", "ctx, {buffer}, {size}, 1"),
    "output_data": ("output-data", "kprobe", "{buffer}, {size}"),
    "output_sample": ("output-sample", "kprobe", "{buffer}, {size}"),
}


def each_helper(mark, names=HELPERS):
    params = [pytest.param(name, marks=mark(HELPERS[name][0])) for name in names]
    return pytest.mark.parametrize("helper", params)


APPLIED = each_helper(pytest.mark.series)
OUTPUTS = each_helper(pytest.mark.series, ["output_data", "output_sample"])


@pytest.fixture
def load(bpf, helper):
    """Load a program that calls the helper, correctly unless told otherwise."""
    _, own_section, arguments = HELPERS[helper]

    def call(function=f"bpf_{helper}", buffer="writable", size=8, section=own_section, **defines):
        text = f"{function}({arguments.format(buffer=buffer, size=size)})"
        return bpf("bpf/call.bpf.c", THE_CALL=text, SECTION=f'"{section}"', **defines)

    return call


@pytest.fixture
def number(vm, helper):
    """The number that docs/helpers.md gives."""
    return (210 if vm.kernel.base == "6.1" else 212) + list(HELPERS).index(helper)


@each_helper(pytest.mark.without_series)
def test_control_the_unpatched_kernel_refuses_the_helper(load, number):
    with pytest.raises(OSError, match=f"invalid func unknown#{number}"):
        load(f"BY_NUMBER({number})")


@APPLIED
def test_the_controls_program_is_accepted_with_the_series(load, number):
    assert load(f"BY_NUMBER({number})").program("call") > 0


@APPLIED
def test_helper_has_its_number(load, helper, number):
    with pytest.raises(OSError, match=f"call bpf_{helper}#{number}\n"):
        load(buffer="NULL")


@APPLIED
def test_helper_is_gpl_only(load):
    with pytest.raises(OSError, match="cannot call GPL-restricted function"):
        load(LICENCE='"Proprietary"')


@APPLIED
def test_other_program_types_are_refused(load, helper):
    with pytest.raises(OSError, match=f"(unknown func|cannot use helper) bpf_{helper}"):
        load(section="tracepoint")


@APPLIED
@pytest.mark.parametrize(
    ("size", "complaint"),
    [(4096, "invalid access to map value"), ("unbounded | 1", "unbounded memory access")],
    ids=["too-large", "unbounded"],
)
def test_a_size_past_the_buffer_is_refused(load, size, complaint):
    with pytest.raises(OSError, match=complaint):
        load(size=size)


@each_helper(pytest.mark.series, ["perf_event_read_sample"])
def test_read_only_memory_is_refused_as_a_destination(load):
    with pytest.raises(OSError, match="write into map forbidden"):
        load(buffer="(void *)readonly")


@OUTPUTS
def test_read_only_memory_is_accepted_as_a_source(load):
    assert load(buffer="(void *)readonly").program("call") > 0


@OUTPUTS
def test_size_0_is_refused(load):
    with pytest.raises(OSError, match=r"zero-sized read|size=0"):
        load(size=0)
