/* A GPU of fibers. A group's threads run one at a time, each until it must wait for others. */
#include <stdint.h>

#define DEVICE_TAG (1ull << 60) /* the host faults on such an address */
#define SHARED_TAG (1ull << 59)

uint32_t position(int which, int dimension); /* thread, group, group size, number of groups */
uint32_t lane(void);
uint32_t wave_size(void);
void *global_at(uint64_t address, uint64_t size);
void *shared_at(uint64_t offset, uint64_t size);
void *generic_at(uint64_t address, uint64_t size);
void barrier(int site);
/* A mask of 0 stands for whichever lanes get here together. */
uint32_t shuffle(int site, uint64_t mask, uint32_t value, uint32_t from);
uint64_t vote(int site, uint64_t mask, int condition);
void fail(const char *why);
