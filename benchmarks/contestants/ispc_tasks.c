/* What ISPC's `launch` calls, on OpenMP. One launch runs at a time, to its end. */
#include <stdint.h>

typedef void Task(void *data, int thread, int threads, int task, int tasks, int task0, int task1,
                  int task2, int tasks0, int tasks1, int tasks2);

static _Alignas(128) char arguments[1024];

void *ISPCAlloc(void **handle, int64_t size, int32_t alignment) { return *handle = arguments; }

void ISPCLaunch(void **handle, Task *run, void *data, int tasks, int tasks1, int tasks2) {
#pragma omp parallel for schedule(dynamic)
  for (int task = 0; task < tasks; task++) run(data, 0, 1, task, tasks, task, 0, 0, tasks, 1, 1);
}

void ISPCSync(void *handle) {}
