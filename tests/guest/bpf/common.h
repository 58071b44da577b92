/* SPDX-License-Identifier: GPL-2.0 */
#include <vmlinux.h>
#include <bpf/bpf_helpers.h>

#ifndef LICENCE
#define LICENCE "GPL"
#endif

char LICENSE[] SEC("license") = LICENCE;
