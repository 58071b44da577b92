/* SPDX-License-Identifier: GPL-2.0 */
/* uapi/linux/bpf.h includes this for classic BPF's opcodes, which no script needs. */
