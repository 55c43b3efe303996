"""The tiled matmul in OpenCL C, on PoCL."""

import functools

import pyopencl as cl

TILE = 16
SOURCE = """
__kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))
void matmul(__global float *restrict c, __global const float *restrict a,
            __global const float *restrict b, int n) {
    __local float tile_a[TILE][TILE], tile_b[TILE][TILE];
    int column = get_global_id(0), row = get_global_id(1);
    int x = get_local_id(0), y = get_local_id(1);
    float total = 0;
    for (int start = 0; start < n; start += TILE) {
        tile_a[y][x] = a[row * n + start + x];
        tile_b[y][x] = b[(start + y) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++) total += tile_a[y][k] * tile_b[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[row * n + column] = total;
}
"""


@functools.cache
def _prepare():
    platform = next(p for p in cl.get_platforms() if "Portable" in p.name)
    context = cl.Context(platform.get_devices()[:1])
    program = cl.Program(context, SOURCE).build([f"-DTILE={TILE}", "-cl-mad-enable"])
    return cl.CommandQueue(context), cl.Kernel(program, "matmul"), platform.version.split()[3]


def version():
    return _prepare()[2]


def matmul(c, a, b):
    queue, kernel, _ = _prepare()
    buffers = [cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=m) for m in (c, a, b)]
    kernel.set_scalar_arg_dtypes([None, None, None, "int32"])
    kernel(queue, c.shape, (TILE, TILE), *buffers, len(c))
    cl.enqueue_copy(queue, c, buffers[0])
    return c
