// examples/kernels.py in C++, with the same widths: 32-bit positions, 64-bit extents and strides.
#if defined(__NVCC__)
#define KERNEL extern "C" __global__
#define SHARED __shared__
#define LOCAL(d) threadIdx.d
#define GROUP(d) blockIdx.d
#define BARRIER() __syncthreads()
#define ATOMIC_ADD(p, v) atomicAdd(p, v)
#else // clang, with no headers
#define KERNEL extern "C" __attribute__((global))
#define SHARED __attribute__((shared))
#define LOCAL(d) __builtin_amdgcn_workitem_id_##d()
#define GROUP(d) __builtin_amdgcn_workgroup_id_##d()
#define BARRIER()                                                                                  \
  (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(),            \
   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
#define ATOMIC_ADD(p, v) __hip_atomic_fetch_add(p, v, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)
#define sqrtf __builtin_sqrtf
#endif
#define AT(array, row, column) ((float *)((char *)array + (long)(row) * array##_pitch))[column]
#define TILE 16

KERNEL void saxpy(float a, const float *x, float *y, unsigned size, unsigned n) {
  unsigned i = GROUP(x) * size + LOCAL(x);
  if (i < n) y[i] = y[i] + a * x[i];
}

KERNEL void stencil(const float *grid, long grid_pitch, float *out, long out_pitch, unsigned first,
                    unsigned height, unsigned width, unsigned rows, unsigned columns) {
  unsigned y = (GROUP(y) + first) * height + LOCAL(y), x = GROUP(x) * width + LOCAL(x);
  if (y >= rows || x >= columns) return;
  long row = y + 1L, column = x + 1L;
  float sides = AT(grid, row, column - 1) + AT(grid, row, column + 1);
  AT(out, row, column) = 0.25f * (AT(grid, row - 1, column) + AT(grid, row + 1, column) + sides);
}

KERNEL void matmul(const float *a, long a_pitch, long depth, const float *b, long b_pitch, float *c,
                   long c_pitch, unsigned first) {
  SHARED float tile_a[TILE][TILE], tile_b[TILE][TILE];
  unsigned y = LOCAL(y), x = LOCAL(x);
  unsigned row = (GROUP(y) + first) * TILE + y, column = GROUP(x) * TILE + x;
  float total = 0;
  for (long start = 0; start < depth; start += TILE) {
    tile_a[y][x] = AT(a, row, start + x);
    tile_b[y][x] = AT(b, start + y, column);
    BARRIER();
    for (int k = 0; k < TILE; k++) total += tile_a[y][k] * tile_b[k][x];
    BARRIER();
  }
  AT(c, row, column) = total;
}

KERNEL void reduction(const float *x, long n, float *total) {
  SHARED float partial[256];
  unsigned mine = LOCAL(x), i = GROUP(x) * 256 + mine;
  partial[mine] = i < n ? x[i] : 0;
  BARRIER();
  for (unsigned half = 128; half; half >>= 1) {
    if (mine < half) partial[mine] += partial[mine + half];
    BARRIER();
  }
  if (mine == 0) ATOMIC_ADD(total, partial[0]);
}

KERNEL void nbody(const float *x, const float *y, const float *z, const float *mass, long count,
                  float *pull, long pull_pitch, unsigned size, unsigned n) {
  unsigned i = GROUP(x) * size + LOCAL(x);
  if (i >= n) return;
  float own_x = x[i], own_y = y[i], own_z = z[i], along_x = 0, along_y = 0, along_z = 0;
  for (long j = 0; j < count; j++) {
    float dx = x[j] - own_x, dy = y[j] - own_y, dz = z[j] - own_z;
    float square = dx * dx + dy * dy + dz * dz + 0.01f;
    float strength = mass[j] / (square * sqrtf(square));
    along_x += strength * dx, along_y += strength * dy, along_z += strength * dz;
  }
  AT(pull, 0, i) = along_x, AT(pull, 1, i) = along_y, AT(pull, 2, i) = along_z;
}
