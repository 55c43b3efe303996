#include "machine.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MOST_THREADS = 1024, STACK = 1 << 19, MOST_SHARED = 1 << 18 };
enum state { READY, AT_BARRIER, AT_EXCHANGE, ENDED };

static struct thread {
  void *stack;
  enum state state;
  int site;
  uint32_t id[3], value, from;
  uint64_t mask, result;
} threads[MOST_THREADS], *current;

static struct region { uint64_t start, end; } *regions;
static uint32_t region_count, group[3], sizes[3], counts[3], wave, shared_size;
static char shared[MOST_SHARED] __attribute__((aligned(64))), *stacks;
static void *scheduler;
static const char *failure, *arguments;
static void (*kernel)(const char *);
int drops_barriers;

void switch_stacks(void **from, void *to);
__asm__(".text\nswitch_stacks:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");

static void pause_as(enum state state, int site) {
  current->state = state;
  current->site = site;
  switch_stacks(&current->stack, scheduler);
}

static void thread_main(void) {
  kernel(arguments);
  pause_as(ENDED, 0);
}

void fail(const char *why) {
  failure = why;
  pause_as(ENDED, 0);
}

uint32_t position(int which, int dimension) {
  const uint32_t *all[] = {current->id, group, sizes, counts};
  return all[which][dimension];
}

uint32_t lane(void) { return (current - threads) % wave; }
uint32_t wave_size(void) { return wave; }
const char *kernel_arguments(void) { return arguments; }

void *global_at(uint64_t address, uint64_t size) {
  static uint32_t last;
  if (address % size) fail("a misaligned address");
  for (uint32_t tried = 0; tried < region_count; tried++, last++) {
    if (last >= region_count) last = 0;
    if (regions[last].start <= address && address + size <= regions[last].end)
      return (void *)(address & ~DEVICE_TAG);
  }
  fail("an illegal address");
  return 0;
}

void *shared_at(uint64_t offset, uint64_t size) {
  if (offset % size || offset + size > shared_size) fail("an illegal address in shared memory");
  return shared + offset;
}

void *generic_at(uint64_t address, uint64_t size) {
  if (address & SHARED_TAG) return shared_at(address & ~SHARED_TAG, size);
  return address - (uint64_t)stacks < (uint64_t)MOST_THREADS * STACK ? (void *)address
                                                                     : global_at(address, size);
}

void barrier(int site) {
  if (!drops_barriers) pause_as(AT_BARRIER, site);
}

uint32_t shuffle(int site, uint64_t mask, uint32_t value, uint32_t from) {
  current->mask = mask, current->value = value, current->from = from % wave;
  pause_as(AT_EXCHANGE, site);
  return current->result;
}

uint64_t vote(int site, uint64_t mask, int condition) {
  current->mask = mask, current->value = condition, current->from = ~0u;
  pause_as(AT_EXCHANGE, site);
  return current->result;
}

/* Lets some lanes go on: all those of one mask, once they are there. With no masks, those at the
   earliest exchange, as a GPU that reconverges would. */
static int exchange(struct thread *lanes, uint32_t count) {
  struct thread *first = 0;
  uint64_t there = 0, alive = 0, votes = 0, waiting = 0;
  for (uint32_t n = 0; n < count; n++) {
    alive |= (uint64_t)(lanes[n].state != ENDED) << n;
    waiting |= (uint64_t)(lanes[n].state == AT_EXCHANGE) << n;
  }
  if (!waiting) return 0;
  for (uint32_t n = 0; n < count; n++) {
    struct thread *it = &lanes[n];
    if (!(waiting >> n & 1) || (first && it->site >= first->site)) continue;
    if (it->mask && !(it->mask >> n & 1)) failure = "a lane is not in its own mask";
    uint64_t alike = 0;
    for (uint32_t k = 0; k < count; k++)
      alike |= (uint64_t)(lanes[k].site == it->site && lanes[k].mask == it->mask) << k;
    if (!(it->mask & alive & ~(alike & waiting))) first = it, there = alike & waiting;
  }
  if (!first) failure = "a lane that the mask names never arrives";
  for (uint32_t n = 0; n < count; n++) votes |= (uint64_t)(there >> n & 1 && lanes[n].value) << n;
  for (uint32_t n = 0; n < count; n++)
    if (there >> n & 1) {
      uint32_t from = lanes[n].from;
      lanes[n].result = from == ~0u ? votes : there >> from & 1 ? lanes[from].value : 0xDEADBEEF;
      lanes[n].state = READY;
    }
  return 1;
}

static void run_group(uint32_t count, int backwards) {
  memset(shared, 0xA5, shared_size);
  for (uint32_t n = 0; n < count; n++) {
    /* The stacks are staggered, or they would all share a few lines of the cache. */
    void **top = (void **)(stacks + (n + 1ull) * STACK - n % 512 * 64);
    top[-2] = thread_main;
    threads[n] = (struct thread){top - 8, READY, .id = {n % sizes[0], n / sizes[0] % sizes[1],
                                                        n / sizes[0] / sizes[1]}};
  }
  while (!failure) {
    uint32_t exchanges = 0, waiting = 0;
    for (uint32_t n = 0; n < count && !failure; n++) {
      current = &threads[backwards ? count - 1 - n : n];
      if (current->state == READY) switch_stacks(&scheduler, current->stack);
    }
    for (uint32_t n = 0; n < count; n += wave)
      exchanges += exchange(threads + n, count - n < wave ? count - n : wave);
    if (exchanges || failure) continue;
    for (uint32_t n = 0; n < count; n++)
      if (threads[n].state == AT_BARRIER) {
        waiting++, threads[n].state = READY;
        if (threads[n].site != threads[0].site) failure = "threads wait at different barriers";
      }
    if (!waiting) return;
    if (waiting < count) failure = "threads wait at a barrier for others that have left";
  }
}

/* Returns what went wrong, or null. `shape`: the numbers of groups, then their size. */
const char *run(void (*entry)(const char *), const char *block, const uint32_t *shape,
                uint32_t lanes, uint32_t shared_bytes, struct region *valid, uint32_t valid_count) {
  if (!stacks) /* low, since PTX addresses local memory in 32 bits */
    stacks = mmap(0, (size_t)MOST_THREADS * STACK, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_32BIT, -1, 0);
  memcpy(counts, shape, sizeof counts);
  memcpy(sizes, shape + 3, sizeof sizes);
  kernel = entry, arguments = block, wave = lanes, shared_size = shared_bytes, failure = 0;
  regions = valid, region_count = valid_count;
  for (group[2] = 0; group[2] < counts[2]; group[2]++)
    for (group[1] = 0; group[1] < counts[1]; group[1]++)
      for (group[0] = 0; group[0] < counts[0] && !failure; group[0]++)
        run_group(sizes[0] * sizes[1] * sizes[2], group[0] % 2);
  return failure;
}
