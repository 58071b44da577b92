// SPDX-License-Identifier: GPL-2.0
/* Numbered and checksummed payloads of random sizes, through both output helpers. */
#include <vmlinux.h>
#include <bpf/bpf_helpers.h>

#define MAX_PRODUCERS 64
#define MAX_BODY 4080
#define STARTS 256
#define SAMPLES_A_HIT 3
#define ADLER_BASE 65521

char LICENSE[] SEC("license") = "GPL";

struct payload {
	u32 checksum;	/* Adler-32 of all that follows */
	u32 producer;
	u32 number;
	u32 size;
	u8 body[MAX_BODY];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, struct payload);
} scratch SEC(".maps");

u8 pattern[STARTS + MAX_BODY];
u32 pids[MAX_PRODUCERS];
u32 produced[MAX_PRODUCERS][2];	/* through bpf_output_data, and bpf_output_sample */
u64 reads, misreads;

struct sums {
	const u8 *bytes;
	u64 low, high;
};

static long add_byte(u32 index, struct sums *sums)
{
	if (index >= sizeof(struct payload) - sizeof(u32))
		return 1;
	sums->low += sums->bytes[index];
	sums->high += sums->low;
	return 0;
}

/* Most are small, which keeps the rate up. One in 64 can have any size. */
static __always_inline u64 fill(struct payload *payload, u32 producer, u32 number)
{
	u32 dice = bpf_get_prandom_u32();
	u64 size = (dice >> 16) % (dice % 64 ? 48 : MAX_BODY + 1);
	struct sums sums = { .bytes = (u8 *)&payload->producer, .low = 1 };

	barrier_var(size);
	if (size > MAX_BODY)
		size = MAX_BODY;
	payload->producer = producer;
	payload->number = number;
	payload->size = size;
	bpf_probe_read_kernel(payload->body, size, pattern + (dice >> 8) % STARTS);
	size += offsetof(struct payload, body);
	bpf_loop(size - sizeof(u32), add_byte, &sums, 0);
	payload->checksum = sums.high % ADLER_BASE << 16 | sums.low % ADLER_BASE;
	return size;
}

/* On getppid(). Each producer alone writes to its counts. */
SEC("kprobe")
int produce(void *ctx)
{
	u32 zero = 0, pid = bpf_get_current_pid_tgid();
	struct payload *payload = bpf_map_lookup_elem(&scratch, &zero);
	u64 producer = 0;
	u32 *counts;

	while (producer < MAX_PRODUCERS && pids[producer] != pid)
		producer++;
	barrier_var(producer);
	if (!payload || producer >= MAX_PRODUCERS)
		return 0;
	counts = produced[producer];

	/* First, so that the payload has to outlast the other helper's records. */
	if (!bpf_output_data(payload, fill(payload, producer, counts[0])))
		counts[0]++;
	for (int i = 0; i < SAMPLES_A_HIT; i++) {
		if (!bpf_output_sample(payload, fill(payload, producer, counts[1])))
			counts[1]++;
	}
	return 1;
}

SEC("kprobe")
int bystander(void *ctx)
{
	return 1;
}

/* In a timer interrupt: part of the callchain, which must end where the helper says. */
SEC("perf_event")
int interrupt(struct bpf_perf_event_data *ctx)
{
	u64 size = bpf_get_prandom_u32() % 64 + 1;
	u8 buffer[72];
	long copied;

	__builtin_memset(buffer, 0x5a, sizeof(buffer));
	copied = bpf_perf_event_read_sample(ctx, buffer, size, PERF_SAMPLE_CALLCHAIN);
	__sync_fetch_and_add(&reads, 1);
	if (copied < 1 || copied > 64 || copied > size || buffer[copied] != 0x5a)
		__sync_fetch_and_add(&misreads, 1);
	return 0;
}
