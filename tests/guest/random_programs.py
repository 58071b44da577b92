"""Seeded random BPF programs, built so that the verifier accepts them.

A function loads a few registers from the context, which keeps their values from the verifier,
works on them and on two words of its stack, and stores all of those back. No pointer ever
reaches them, so the outcome does not depend on addresses.

Only a socket filter may use the legacy packet loads, so those come in programs of their own.

The encodings are written out here, and not imported from the interpreter that they test.
"""

import random
import struct
from typing import NamedTuple

SLOT = struct.Struct("<BBhi")

LD, LDX, ST, STX, ALU, JMP, JMP32, ALU64 = range(8)
K, X = 0x00, 0x08
ADD, SUB, MUL, DIV, OR, AND, LSH, RSH, NEG, MOD, XOR, MOV, ARSH, END = range(0, 0xE0, 0x10)
JA, JEQ, JGT, JGE, JSET, JNE, JSGT, JSGE, CALL, EXIT, JLT, JLE, JSLT, JSLE = range(0, 0xE0, 0x10)
IMM, ABS, IND, MEM, MEMSX, ATOMIC = 0x00, 0x20, 0x40, 0x60, 0x80, 0xC0
W, H, B, DW = 0x00, 0x08, 0x10, 0x18
FETCH, XCHG, CMPXCHG = 0x01, 0xE1, 0xF1
MAY_GOTO = JMP | 0xE0
HELPER, LOCAL = 0, 1
FP = 10

BYTES = {B: 1, H: 2, W: 4, DW: 8}
PROBE_READ_KERNEL = 113  # The one helper: it copies memory, so its result is predictable.
SCRATCH = 16
PIECES = 6
EDGES = [
    sign * (1 << bit) + nudge
    for bit in (0, 5, 6, 7, 15, 31, 32, 63)
    for sign in (1, -1)
    for nudge in (-1, 0)
]


class Form(NamedTuple):
    """An opcode, and the value of the field that tells its variants apart."""

    opcode: int
    variant: int = 0

    def __repr__(self):
        return f"{self.opcode:#04x}/{self.variant}"


class Program(NamedTuple):
    code: bytes
    context: bytes = b""
    packet: bytes = b""

    def form_at(self, pc):
        opcode, registers, offset, imm = SLOT.unpack_from(self.code, pc * SLOT.size)
        if opcode == JMP | CALL:
            return Form(opcode, registers >> 4)
        if opcode & 0x07 in (ALU, ALU64):
            return Form(opcode, imm if opcode & 0xF0 == END else offset)
        return Form(opcode, imm if opcode & 0xE7 == STX | ATOMIC else 0)

    def listing(self):
        return "\n".join(
            f"{pc:3}: {opcode:#04x} dst=r{registers & 15} src=r{registers >> 4} {offset=} {imm=}"
            for pc, (opcode, registers, offset, imm) in enumerate(SLOT.iter_unpack(self.code))
        )


def insn(opcode, dst=0, src=0, offset=0, imm=0):
    return SLOT.pack(opcode, src << 4 | dst, offset, (imm + 2**31) % 2**32 - 2**31)


def generate(seed, forms):
    """A program of pieces drawn from `forms`, held together by instructions of every kernel."""
    rng, context = random.Random(seed), []
    code = Function(rng, forms, context, PIECES).code()
    return Program(b"".join(code), struct.pack(f"<{len(context)}Q", *context))


def generate_filter(seed):
    """A program that hashes pieces of a packet, some of them beyond its end."""
    rng = random.Random(seed)
    packet = rng.randbytes(rng.randint(32, 64))
    code = [insn(ALU64 | MOV | X, 6, 1), insn(ALU64 | MOV | K, 7, imm=1)]
    for form in rng.choices(PACKET_FORMS, k=PIECES):
        place = rng.randrange(len(packet) + 2)
        if form.opcode & 0xE0 == IND:
            index = rng.randrange(-100, 100)
            code += [insn(ALU64 | MOV | K, 8, imm=index), insn(form.opcode, 0, 8, 0, place - index)]
        else:
            code += [insn(form.opcode, imm=place)]
        code += [insn(ALU64 | MUL | K, 7, imm=31), insn(ALU64 | ADD | X, 7, 0)]
    return Program(b"".join([*code, insn(ALU64 | MOV | X, 0, 7), insn(JMP | EXIT)]), packet=packet)


class Function:
    """Code is a list of slots. r1 brings the context, of which each function has its own part."""

    def __init__(self, rng, forms, context, pieces):
        self.rng, self.forms, self.context, self.pieces = rng, forms, context, pieces
        self.base, self.counter = rng.sample(range(6, 10), 2)
        free = [r for r in range(1, 10) if r not in (self.base, self.counter)]
        self.registers = [0, *rng.sample(free, 2)]
        self.scratch = -rng.choice((SCRATCH, SCRATCH, 136))  # Beyond a one-byte displacement too.
        self.values = [self.number() for _ in range(3)]
        self.homes = {register: self.allot() for register in self.registers}
        self.callees = {}

    def code(self):
        code = [insn(ALU64 | MOV | X, self.base, 1), *self.restore(self.registers)]
        words = range(self.scratch, self.scratch + SCRATCH, 8)
        code += [insn(STX | MEM | DW, FP, self.register(), word) for word in words]
        for _ in range(self.pieces):
            code += self.loop() if self.rng.random() < 0.01 else self.piece(self.forms)
        code += self.save(self.registers)
        for word in words:
            code += [insn(LDX | MEM | DW, 1, FP, word)]
            code += [insn(STX | MEM | DW, self.base, 1, self.allot())]
        code += [insn(JMP | EXIT)]

        for placeholder, callee in self.callees.items():
            pc = code.index(placeholder)
            code[pc] = insn(JMP | CALL, src=LOCAL, imm=len(code) - pc - 1)
            code += callee
        return code

    def piece(self, forms):
        form = self.rng.choice(forms)
        return FORMS[form](self, *form)

    def straight(self):
        """A piece with no jump in it, for a jump to skip or repeat."""
        form = self.rng.choice(self.forms)
        if form.opcode & 0x07 in (JMP, JMP32):
            form = Form(ALU64 | ADD | K)
        return self.piece([form])

    def number(self):
        rng = self.rng
        if rng.random() < 0.5:
            return rng.choice(EDGES) % 2**64
        return rng.choice((1, -1)) * rng.getrandbits(rng.choice((4, 16, 32, 64))) % 2**64

    def value(self):
        """Often one that this function has seen, or comparisons would seldom find equals."""
        return self.rng.choice(self.values) if self.rng.random() < 0.6 else self.number()

    def register(self):
        return self.rng.choice(self.registers)

    def place(self, opcode):
        return self.scratch + self.rng.randrange(0, SCRATCH, BYTES[opcode & 0x18])

    def allot(self):
        self.context.append(self.value())
        return 8 * (len(self.context) - 1)

    def save(self, registers):
        return [insn(STX | MEM | DW, self.base, r, self.homes[r]) for r in registers]

    def restore(self, registers):
        return [insn(LDX | MEM | DW, r, self.base, self.homes[r]) for r in registers]

    def arithmetic(self, opcode, offset):
        if opcode & X:
            return [insn(opcode, self.register(), self.register(), offset)]
        operation, imm = opcode & 0xF0, self.value() % 2**32
        if operation in (LSH, RSH, ARSH):  # The verifier refuses constants that are out of range.
            imm %= 64 if opcode & 0x07 == ALU64 else 32
        elif operation in (DIV, MOD):
            imm = imm or 1
        return [insn(opcode, self.register(), 0, offset, imm)]

    def unary(self, opcode, imm):
        return [insn(opcode, self.register(), imm=imm)]

    def constant(self, opcode, _):
        value = self.value()
        return [insn(opcode, self.register(), imm=value), insn(0, imm=value >> 32)]

    def load(self, opcode, _):
        return [insn(opcode, self.register(), FP, self.place(opcode))]

    def store_constant(self, opcode, _):
        return [insn(opcode, FP, 0, self.place(opcode), self.value())]

    def store(self, opcode, atomic_operation):
        return [insn(opcode, FP, self.register(), self.place(opcode), atomic_operation)]

    def branch(self, opcode, _):
        skipped = self.straight()
        src, imm = (self.register(), 0) if opcode & X else (0, self.value())
        return [insn(opcode, self.register(), src, len(skipped), imm), *skipped]

    def may_goto(self, opcode, _):
        skipped = self.straight()
        return [insn(opcode, offset=len(skipped)), *skipped]

    def goto(self, opcode, _):
        """Two pieces, run in the opposite order: the verifier wants all code to be reachable."""

        def by(distance):
            return insn(opcode, imm=distance) if opcode == JMP32 else insn(opcode, offset=distance)

        second, first = self.straight(), self.straight()
        there = [by(len(second) + 1), *second, by(len(first) + 1), *first]
        return [*there, by(-len(there))]

    def loop(self):
        body = [*self.straight(), insn(ALU64 | SUB | K, self.counter, imm=1)]
        again = insn(JMP | JNE | K, self.counter, offset=-len(body) - 1)
        return [insn(ALU64 | MOV | K, self.counter, imm=3), *body, again]

    def call(self, opcode, kind):
        if kind == HELPER:
            to, source = self.rng.sample((self.scratch, self.scratch + 8), 2)
            code = [
                insn(ALU64 | MOV | X, 1, FP),
                insn(ALU64 | ADD | K, 1, imm=to),
                insn(ALU64 | MOV | K, 2, imm=self.rng.randint(1, 8)),
                insn(ALU64 | MOV | X, 3, FP),
                insn(ALU64 | ADD | K, 3, imm=source),
                insn(opcode, imm=PROBE_READ_KERNEL),
            ]
        else:  # Callees shrink, which bounds the depth and the stack that they take together.
            placeholder = object()
            callee = Function(self.rng, self.forms, self.context, self.pieces // 4)
            self.callees[placeholder] = callee.code()
            code = [insn(ALU64 | MOV | X, 1, self.base), placeholder]
        clobbered = [r for r in self.registers if 1 <= r <= 5]
        return [*self.save(clobbered), *code, *self.restore(clobbered)]


def _forms():
    for kind, extensions in (ALU, (8, 16)), (ALU64, (8, 16, 32)):
        for source in K, X:
            for operation in ADD, SUB, MUL, DIV, OR, AND, LSH, RSH, MOD, XOR, MOV, ARSH:
                yield Form(kind | operation | source), Function.arithmetic
            for operation in DIV, MOD:
                yield Form(kind | operation | source, 1), Function.arithmetic
        for bits in extensions:
            yield Form(kind | MOV | X, bits), Function.arithmetic
        yield Form(kind | NEG), Function.unary
    for opcode in ALU | END | K, ALU | END | X, ALU64 | END:
        for bits in 16, 32, 64:
            yield Form(opcode, bits), Function.unary

    for kind in JMP, JMP32:
        for condition in JEQ, JGT, JGE, JSET, JNE, JSGT, JSGE, JLT, JLE, JSLT, JSLE:
            for source in K, X:
                yield Form(kind | condition | source), Function.branch
        yield Form(kind | JA), Function.goto
    yield Form(MAY_GOTO), Function.may_goto
    for kind in HELPER, LOCAL:
        yield Form(JMP | CALL, kind), Function.call

    yield Form(LD | IMM | DW), Function.constant
    for size in BYTES:
        yield Form(LDX | MEM | size), Function.load
        yield Form(ST | MEM | size), Function.store_constant
        yield Form(STX | MEM | size), Function.store
    for size in B, H, W:
        yield Form(LDX | MEMSX | size), Function.load
    for size in W, DW:
        updates = [operation | fetch for operation in (ADD, OR, AND, XOR) for fetch in (0, FETCH)]
        for operation in *updates, XCHG, CMPXCHG:
            yield Form(STX | ATOMIC | size, operation), Function.store


FORMS = dict(_forms())  # Each form but exit, and the method that makes a piece around it.
PACKET_FORMS = [Form(LD | mode | size) for mode in (ABS, IND) for size in (B, H, W)]
