/* SPDX-License-Identifier: GPL-2.0 */
#include <uapi/linux/bpf.h>
