/* A libcuda.so.1 with one device, whose calls do nothing, so that only their callers are timed. */
#include <string.h>

enum { MAJOR = 75, MINOR = 76, FIRST_GRID_LIMIT = 5, LAST_GRID_LIMIT = 7 };
static __thread void *current;

static int nothing(void) { return 0; }
static int count(int *out) { return *out = 1, 0; }
static int zero(int *out) { return *out = 0, 0; }
static int many(int *out) { return *out = 1024, 0; }
static int handle(long *out) { return *out = 1L << 40, 0; }
static int name(char *out) { return strcpy(out, "nothing"), 0; }
static int read_zeros(void *to, long from, size_t size) { return memset(to, 0, size * ((long)to != 1L << 40)), 0; }

static int attribute(int *out, int which) {
  int is_grid = which >= FIRST_GRID_LIMIT && which <= LAST_GRID_LIMIT;
  return *out = which == MAJOR ? 9 : which == MINOR ? 0 : is_grid ? 1 << 30 : 1024, 0;
}

int cuDriverGetVersion(int *out) { return *out = 99000, 0; }
int cuLaunchKernel(void) { return 0; }
int cuCtxGetCurrent(void **out) { return *out = current, 0; }
int cuCtxSetCurrent(void *context) { return current = context, 0; }

static const struct { const char *name; void *function; } table[] = {
    {"cuDriverGetVersion", cuDriverGetVersion}, {"cuDeviceGetCount", count}, {"cuDeviceGet", zero},
    {"cuDeviceGetName", name}, {"cuDeviceGetAttribute", attribute}, {"cuDeviceTotalMem", handle},
    {"cuDevicePrimaryCtxRetain", handle}, {"cuMemAlloc", handle}, {"cuStreamCreate", handle},
    {"cuEventCreate", handle}, {"cuModuleLoadDataEx", handle}, {"cuModuleGetFunction", handle},
    {"cuFuncGetAttribute", many}, {"cuOccupancyMaxActiveBlocksPerMultiprocessor", count},
    {"cuMemcpyAsync", read_zeros},
};

int cuGetProcAddress_v2(const char *symbol, void **function) {
  *function = nothing;
  for (unsigned n = 0; n < sizeof table / sizeof *table; n++)
    if (!strcmp(table[n].name, symbol)) *function = table[n].function;
  return 0;
}
