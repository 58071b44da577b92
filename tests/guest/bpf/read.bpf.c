// SPDX-License-Identifier: GPL-2.0
#include "common.h"

#define SLOTS 32
#define SLOT_SIZE 1280

u8 buffer[64];
u64 flags;
u32 size;
long result, result_for_null;

/* Make one call as the test says, and the same with NULL. */
SEC("perf_event")
int read_one(struct bpf_perf_event_data *ctx)
{
	u64 length = size;

	barrier_var(length);
	if (length <= sizeof(buffer))
		result = bpf_perf_event_read_sample(ctx, buffer, length, flags);
	result_for_null = bpf_perf_event_read_sample(ctx, NULL, 0, flags);
	return 1;
}

u8 slots[SLOTS][SLOT_SIZE];
long lengths[SLOTS];
u64 runs;

#define READ(field, offset, size) \
	bpf_perf_event_read_sample(ctx, slots[run] + (offset), size, PERF_SAMPLE_##field)

/* Read every field, in the order of the ring, for as many samples as there are slots. */
SEC("perf_event")
int read_all(struct bpf_perf_event_data *ctx)
{
	u64 run = runs;

	barrier_var(run);
	if (run >= SLOTS)
		return 0;
	runs++;
	lengths[run] = READ(IP, 0, 8) + READ(TID, 8, 8) + READ(TIME, 16, 8) + READ(ADDR, 24, 8) +
		       READ(CPU, 32, 8) + READ(PERIOD, 40, 8) + READ(CALLCHAIN, 48, SLOT_SIZE - 48);
	return 1;
}

u64 first, last;
u64 seen[1024];

/* Keep the samples whose field `flags` is in range, and note all that were seen. */
SEC("perf_event")
int filter(struct bpf_perf_event_data *ctx)
{
	u64 run = runs, value = 0;

	barrier_var(run);
	if (run >= sizeof(seen) / sizeof(seen[0]))
		return 0;
	runs++;
	bpf_perf_event_read_sample(ctx, &value, sizeof(value), flags);
	seen[run] = value;
	return first <= value && value <= last;
}
