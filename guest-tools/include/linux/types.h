/* SPDX-License-Identifier: GPL-2.0 */
/* What the tree's uapi/linux/bpf.h and libbpf's headers need of <linux/types.h>. */
#pragma once

typedef signed char __s8;
typedef unsigned char __u8;
typedef short __s16;
typedef unsigned short __u16, __be16, __le16, __sum16;
typedef int __s32;
typedef unsigned int __u32, __be32, __le32, __wsum;
typedef long long __s64;
typedef unsigned long long __u64, __be64, __le64;

#define __aligned_u64 __u64 __attribute__((aligned(8)))
