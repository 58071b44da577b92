"""An interpreter for the BPF instruction set of RFC 9669, little-endian, and Linux's may_goto.

When an instruction is first reached it is checked and turned into a step: a closure that does
its work and returns the next pc. Registers hold unsigned 64-bit numbers.
"""

import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from pbguest.ubpf.memory import Fault, Memory

FRAME_SIZE = 512
MAX_FRAMES = 64

Helper = Callable[[int, int, int, int, int], int]
_Step = Callable[[], int | None]  # None: the program has exited.
_Binary = Callable[[int, int], int]

_SLOT = struct.Struct("<BBhi")
_U32, _U64 = (1 << 32) - 1, (1 << 64) - 1
_FP = 10

# The parts of an opcode: its class, and either an operation and a source or a mode and a size.
_LD, _LDX, _ST, _STX, _ALU, _JMP, _JMP32, _ALU64 = range(8)
_DIV, _NEG, _MOD, _MOV, _END = 0x30, 0x80, 0x90, 0xB0, 0xD0
_JA, _CALL, _EXIT, _JCOND = 0x00, 0x80, 0x90, 0xE0
_X = 0x08
_IMM, _ABS, _IND, _MEM, _MEMSX, _ATOMIC = 0x00, 0x20, 0x40, 0x60, 0x80, 0xC0
_SIZES = {0x00: 4, 0x08: 2, 0x10: 1, 0x18: 8}

_CALL_HELPER, _CALL_LOCAL, _CALL_BTF = range(3)
_FETCH, _XCHG, _CMPXCHG = 0x01, 0xE1, 0xF1


def run(
    code: bytes,
    args: Sequence[int],
    *,
    memory: Memory,
    helpers: Mapping[int, Helper],
    entry: int = 0,
    max_steps: int = 1_000_000,
    packet: bytes | None = None,
    reached: set[int] | None = None,
) -> int:
    """Call the function at slot `entry`, and return r0.

    `packet` is for the legacy loads that read one. `reached` collects every pc executed.
    """
    if len(args) > 5:
        raise ValueError(f"a BPF function takes at most 5 arguments, not {len(args)}")
    machine = _Machine(code, memory, helpers, packet)
    try:
        return machine.run(entry, args, max_steps)
    finally:
        if reached is not None:
            reached.update(machine.steps)
        machine.close()


def signed(value: int, bits: int) -> int:
    """The low bits of a value, read as two's complement."""
    sign = 1 << bits - 1
    return (value & sign - 1) - (value & sign)


def _arithmetic(bits: int) -> dict[tuple[int, int], _Binary]:
    """By operation and offset. Operands come cut to `bits`, and the result is cut afterwards."""

    def sdiv(a: int, b: int) -> int:
        a, b = signed(a, bits), signed(b, bits)
        quotient = abs(a) // abs(b) if b else 0  # Towards zero, where Python would round down.
        return quotient if (a < 0) == (b < 0) else -quotient

    return {
        (0x00, 0): operator.add,
        (0x10, 0): operator.sub,
        (0x20, 0): operator.mul,
        (_DIV, 0): lambda a, b: a // b if b else 0,
        (_DIV, 1): sdiv,
        (0x40, 0): operator.or_,
        (0x50, 0): operator.and_,
        (0x60, 0): lambda a, b: a << b % bits,
        (0x70, 0): lambda a, b: a >> b % bits,
        (_NEG, 0): lambda a, _: -a,
        (_MOD, 0): lambda a, b: a % b if b else a,
        (_MOD, 1): lambda a, b: a - sdiv(a, b) * b,
        (0xA0, 0): operator.xor,
        (_MOV, 0): lambda _, b: b,
        (_MOV, 8): lambda _, b: signed(b, 8),
        (_MOV, 16): lambda _, b: signed(b, 16),
        **({(_MOV, 32): lambda _, b: signed(b, 32)} if bits == 64 else {}),
        (0xC0, 0): lambda a, b: signed(a, bits) >> b % bits,
    }


def _conditions(bits: int) -> dict[int, _Binary]:
    sign = 1 << bits - 1  # Flipping it maps the signed order on to the unsigned one.
    return {
        0x10: operator.eq,
        0x20: operator.gt,
        0x30: operator.ge,
        0x40: operator.and_,
        0x50: operator.ne,
        0x60: lambda a, b: a ^ sign > b ^ sign,
        0x70: lambda a, b: a ^ sign >= b ^ sign,
        0xA0: operator.lt,
        0xB0: operator.le,
        0xC0: lambda a, b: a ^ sign < b ^ sign,
        0xD0: lambda a, b: a ^ sign <= b ^ sign,
    }


_ARITHMETIC = {_ALU: (_U32, _arithmetic(32)), _ALU64: (_U64, _arithmetic(64))}
_CONDITIONS = {_JMP32: (_U32, _conditions(32)), _JMP: (_U64, _conditions(64))}
_UPDATES: dict[int, _Binary] = {
    operation | fetch: _arithmetic(64)[operation, 0]
    for operation in (0x00, 0x40, 0x50, 0xA0)
    for fetch in (0, _FETCH)
} | {_XCHG: lambda _, new: new}


class _Instruction(NamedTuple):
    opcode: int
    dst: int
    src: int
    offset: int
    imm: int

    def require(self, condition: object) -> None:
        if not condition:
            raise self.malformed()

    def malformed(self) -> Fault:
        return Fault(
            f"malformed instruction: opcode {self.opcode:#04x}, dst {self.dst}, src {self.src},"
            f" offset {self.offset}, imm {self.imm}"
        )


class _Frame(NamedTuple):
    address: int
    return_to: int | None
    saved: list[int]  # The caller's r6 to r10.


class _Machine:
    def __init__(
        self, code: bytes, memory: Memory, helpers: Mapping[int, Helper], packet: bytes | None
    ) -> None:
        self._code, self._memory, self._helpers, self._packet = code, memory, helpers, packet
        self._slots = len(code) // _SLOT.size
        self._registers = [0] * (_FP + 1)
        self._frames: list[_Frame] = []
        self.steps: dict[int, _Step] = {}

    def run(self, pc: int, args: Sequence[int], max_steps: int) -> int:
        self._registers[1 : 1 + len(args)] = [arg & _U64 for arg in args]
        steps = self.steps
        try:
            self._enter(return_to=None)
            step = self._decode(pc)
            for _ in range(max_steps):
                if (following := step()) is None:
                    return self._registers[0]
                if following in steps:
                    pc, step = following, steps[following]
                else:
                    self._check_inside(following)  # This one's fault, so pc stays until then.
                    step = self._decode(pc := following)
            raise Fault(f"still running after {max_steps:,} steps")
        except Fault as fault:
            fault.pc = pc
            raise

    def close(self) -> None:
        while self._frames:
            self._leave()
        self.steps.clear()  # They refer back to the machine.

    def _enter(self, return_to: int | None) -> None:
        if (depth := len(self._frames)) == MAX_FRAMES:
            raise Fault(f"calls are nested more than {MAX_FRAMES} deep")
        name = f"the stack frame at depth {depth}" if depth else "the stack"
        address = self._memory.map(name, bytearray(FRAME_SIZE), writable=True)
        self._frames.append(_Frame(address, return_to, self._registers[6:]))
        self._registers[_FP] = address + FRAME_SIZE

    def _leave(self) -> int | None:
        frame = self._frames.pop()
        self._memory.unmap(frame.address)
        self._registers[6:] = frame.saved
        return frame.return_to

    def _check_inside(self, pc: int) -> None:
        if not 0 <= pc < self._slots:
            raise Fault(f"goes to instruction {pc}, outside the code, which has {self._slots}")

    def _fetch(self, pc: int) -> _Instruction:
        self._check_inside(pc)
        opcode, registers, offset, imm = _SLOT.unpack_from(self._code, pc * _SLOT.size)
        return _Instruction(opcode, registers & 0xF, registers >> 4, offset, imm)

    def _decode(self, pc: int) -> _Step:
        insn = self._fetch(pc)
        insn.require(insn.dst <= _FP and insn.src <= _FP)
        kind, operation, mode = insn.opcode & 0x07, insn.opcode & 0xF0, insn.opcode & 0xE0
        if kind in (_ALU, _ALU64):
            make = self._swap if operation == _END else self._compute
        elif kind in (_JMP, _JMP32):
            special = {
                _JA: self._goto,
                _CALL: self._call,
                _EXIT: self._exit,
                _JCOND: self._may_goto,
            }
            make = special.get(operation, self._branch)
        elif kind == _LD:
            make = self._load_packet if mode in (_ABS, _IND) else self._constant
        elif kind == _LDX:
            make = self._load
        else:
            make = self._atomic if mode == _ATOMIC else self._store
        step = self.steps[pc] = make(insn, pc + 1)
        return step

    def _compute(self, insn: _Instruction, following: int) -> _Step:
        opcode, dst, src, offset, imm = insn
        mask, functions = _ARITHMETIC[opcode & 0x07]
        operation, by_register = opcode & 0xF0, opcode & _X
        insn.require((operation, offset) in functions and not (imm if by_register else src))
        insn.require(operation != _NEG or not (by_register or imm))
        insn.require(operation != _MOV or by_register or not offset)
        _check_writable(dst)
        r, function, constant = self._registers, functions[operation, offset], imm & mask

        def step() -> int:
            r[dst] = function(r[dst] & mask, r[src] & mask if by_register else constant) & mask
            return following

        return step

    def _swap(self, insn: _Instruction, following: int) -> _Step:
        opcode, dst, src, offset, bits = insn
        insn.require(bits in (16, 32, 64) and not (src or offset) and opcode != _ALU64 | _END | _X)
        _check_writable(dst)
        r, size, to_little_endian = self._registers, bits // 8, opcode == _ALU | _END

        def step() -> int:
            low = r[dst].to_bytes(8, "little")[:size]
            r[dst] = int.from_bytes(low, "little" if to_little_endian else "big")
            return following

        return step

    def _branch(self, insn: _Instruction, following: int) -> _Step:
        opcode, dst, src, offset, imm = insn
        mask, conditions = _CONDITIONS[opcode & 0x07]
        operation, by_register = opcode & 0xF0, opcode & _X
        insn.require(operation in conditions and not (imm if by_register else src))
        r, holds, constant = self._registers, conditions[operation], imm & mask

        def step() -> int:
            taken = holds(r[dst] & mask, r[src] & mask if by_register else constant)
            return following + offset if taken else following

        return step

    def _goto(self, insn: _Instruction, following: int) -> _Step:
        opcode, dst, src, offset, imm = insn
        distance, unused = (imm, offset) if opcode == _JMP32 | _JA else (offset, imm)
        insn.require(not (opcode & _X or dst or src or unused))
        return lambda: following + distance

    def _may_goto(self, insn: _Instruction, following: int) -> _Step:
        """Linux takes it after 8 million passes. Our bound on steps comes first."""
        opcode, dst, src, _, imm = insn
        insn.require(opcode == _JMP | _JCOND and not (dst or src or imm))
        return lambda: following

    def _call(self, insn: _Instruction, following: int) -> _Step:
        opcode, dst, src, offset, imm = insn
        if opcode == _JMP | _CALL | _X:
            raise Fault("calls through a register, which RFC 9669 does not provide for")
        insn.require(opcode == _JMP | _CALL and src <= _CALL_BTF and not (dst or offset))
        if src == _CALL_BTF:
            raise Fault("calls a function of the kernel's, which user space cannot do")
        if src == _CALL_HELPER and imm not in self._helpers:
            raise Fault(f"calls helper {imm}, which does not exist")
        r = self._registers

        def call_helper() -> int:
            r[0] = self._helpers[imm](*r[1:6]) & _U64
            return following

        def call_local() -> int:
            self._enter(return_to=following)
            return following + imm

        return call_helper if src == _CALL_HELPER else call_local

    def _exit(self, insn: _Instruction, following: int) -> _Step:
        insn.require(insn == (_JMP | _EXIT, 0, 0, 0, 0))
        return self._leave

    def _constant(self, insn: _Instruction, following: int) -> _Step:
        opcode, dst, src, offset, low = insn
        mode, size = _access(opcode)
        insn.require((mode, size) == (_IMM, 8) and src <= 6 and not offset)
        if src:
            raise Fault("loads the address of a map, variable or function that nobody linked")
        if following == self._slots or any((second := self._fetch(following))[:4]):
            raise Fault("malformed instruction: a 64-bit immediate without its second half")
        _check_writable(dst)
        r, value = self._registers, (second.imm & _U32) << 32 | low & _U32

        def step() -> int:
            r[dst] = value
            return following + 1

        return step

    def _load_packet(self, insn: _Instruction, following: int) -> _Step:
        """As in classic BPF, the packet is big-endian, and a load beyond it returns 0 at once."""
        opcode, dst, src, offset, imm = insn
        mode, size = _access(opcode)
        insn.require(size < 8 and not (dst or offset) and (mode == _IND or not src))
        if (packet := self._packet) is None:
            raise Fault("loads from a packet, and there is none")
        r = self._registers

        def step() -> int | None:
            start = imm + (r[src] if mode == _IND else 0) & _U32
            if len(data := packet[start : start + size]) < size:
                r[0] = 0
                return self._leave()
            r[0] = int.from_bytes(data, "big")
            return following

        return step

    def _load(self, insn: _Instruction, following: int) -> _Step:
        opcode, dst, src, offset, imm = insn
        mode, size = _access(opcode)
        extend = mode == _MEMSX and size < 8
        insn.require((mode == _MEM or extend) and not imm)
        _check_writable(dst)
        r, read = self._registers, self._memory.read

        def step() -> int:
            data = read(r[src] + offset & _U64, size)
            r[dst] = int.from_bytes(data, "little", signed=extend) & _U64
            return following

        return step

    def _store(self, insn: _Instruction, following: int) -> _Step:
        opcode, dst, src, offset, imm = insn
        mode, size = _access(opcode)
        by_register = opcode & 0x07 == _STX
        insn.require(mode == _MEM and not (imm if by_register else src))
        r, write, constant = self._registers, self._memory.write, imm & _U64

        def step() -> int:
            value = r[src] if by_register else constant
            write(r[dst] + offset & _U64, value.to_bytes(8, "little")[:size])
            return following

        return step

    def _atomic(self, insn: _Instruction, following: int) -> _Step:
        """A read and then a write: a kernel program that shares the memory can come between."""
        opcode, dst, src, offset, imm = insn
        _, size = _access(opcode)
        insn.require(opcode & 0x07 == _STX and size >= 4 and (imm in _UPDATES or imm == _CMPXCHG))
        result = 0 if imm == _CMPXCHG else src
        if imm & _FETCH:
            _check_writable(result)
        r, memory, mask = self._registers, self._memory, (1 << 8 * size) - 1

        def step() -> int:
            address = r[dst] + offset & _U64
            old = int.from_bytes(memory.read(address, size), "little")
            if imm != _CMPXCHG:
                memory.write(address, (_UPDATES[imm](old, r[src]) & mask).to_bytes(size, "little"))
            elif old == r[0] & mask:
                memory.write(address, (r[src] & mask).to_bytes(size, "little"))
            if imm & _FETCH:
                r[result] = old
            return following

        return step


def _access(opcode: int) -> tuple[int, int]:
    """The mode of a load or store, and its size in bytes."""
    return opcode & 0xE0, _SIZES[opcode & 0x18]


def _check_writable(register: int) -> None:
    if register == _FP:
        raise Fault("writes to r10, the frame pointer, which is read-only")
