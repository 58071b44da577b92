/* SPDX-License-Identifier: GPL-2.0 */
/* Comes before every script, as does the macro LINUX_VERSION_CODE. */
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
