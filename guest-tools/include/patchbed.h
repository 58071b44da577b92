/* SPDX-License-Identifier: GPL-2.0 */
/* All that a script for `invoke record` needs. See docs/record.md. */
#pragma once

#ifdef _UAPI__LINUX_BPF_H__
#error "include <patchbed.h> first: it has all that <linux/bpf.h> has"
#endif
#define _UAPI__LINUX_BPF_H__

#include <vmlinux.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

struct bpf_map_def {
	unsigned int type;
	unsigned int key_size;
	unsigned int value_size;
	unsigned int max_entries;
};

/* A perf event array that is filled with one such event for each CPU. */
struct perf_event_map_def {
	struct bpf_map_def map_def;
	struct perf_event_attr attr;
};

/* The licence of a script that declares none. */
asm(".pushsection .default_license, \"a\"\n.asciz \"GPL\"\n.popsection");

/* For hooks, which run in user space. The kernel's helpers are not to be had there. */
static int (*const ubpf_memcmp)(const void *a, const void *b, unsigned int size) = (void *)1;
static void (*const ubpf_memcpy)(void *to, const void *from, unsigned int size) = (void *)2;
static int (*const ubpf_strcmp)(const char *a, const char *b) = (void *)3;
static int (*const ubpf_printf)(const char *format, ...) = (void *)4;
static int (*const ubpf_map_lookup_elem)(void *map, const void *key, void *value) = (void *)5;
static int (*const ubpf_map_update_elem)(void *map, const void *key, const void *value,
					 u64 flags) = (void *)6;
static int (*const ubpf_map_get_next_key)(void *map, const void *key, void *next) = (void *)7;
static int (*const ubpf_set_period)(const char *event, u64 period) = (void *)8;
