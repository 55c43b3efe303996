// What lets one source serve nvcc, and clang for AMD with no headers but its device library.
#if defined(__NVCC__)
#include <cub/block/block_reduce.cuh>
#define KERNEL extern "C" __global__
#define HELPER static __device__ inline
#define SHARED __shared__
#define LOCAL(d) int(threadIdx.d)
#define GROUP(d) int(blockIdx.d)
#define SIZE(d) int(blockDim.d)
#define BARRIER() __syncthreads()
#define ATOMIC_ADD(p, v) atomicAdd(p, v)
#define BOUNDS(n) __launch_bounds__(n)

HELPER float sum_of_256(float value) { return cub::BlockReduce<float, 256>().Sum(value); }
#else
#define KERNEL extern "C" __attribute__((global))
#define HELPER static __attribute__((device)) inline
#define SHARED __attribute__((shared))
#define LOCAL(d) int(__builtin_amdgcn_workitem_id_##d())
#define GROUP(d) int(__builtin_amdgcn_workgroup_id_##d())
#define SIZE(d) int(__builtin_amdgcn_workgroup_size_##d())
#define BARRIER()                                                                                  \
  (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(),            \
   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
#define ATOMIC_ADD(p, v) __hip_atomic_fetch_add(p, v, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)
#define BOUNDS(n) __attribute__((amdgpu_flat_work_group_size(1, n)))

#define UNARY(type, name, symbol)                                                                  \
  extern "C" __attribute__((device, const)) type symbol(type);                                     \
  HELPER type name(type x) { return symbol(x); }
#define BINARY(type, name, symbol)                                                                 \
  extern "C" __attribute__((device, const)) type symbol(type, type);                               \
  HELPER type name(type x, type y) { return symbol(x, y); }
#if defined(__FAST_MATH__)
UNARY(float, sinf, __ocml_native_sin_f32)
UNARY(float, cosf, __ocml_native_cos_f32)
#else
UNARY(float, sinf, __ocml_sin_f32)
UNARY(float, cosf, __ocml_cos_f32)
#endif
UNARY(float, erff, __ocml_erf_f32)
UNARY(double, sin, __ocml_sin_f64)
UNARY(double, cos, __ocml_cos_f64)
UNARY(double, log, __ocml_log_f64)
BINARY(float, powf, __ocml_pow_f32)
BINARY(double, pow, __ocml_pow_f64)
BINARY(double, fmod, __ocml_fmod_f64)
#define expf __builtin_expf
#define logf __builtin_logf
#define sqrtf __builtin_sqrtf
#define sqrt __builtin_sqrt
#define fabs __builtin_fabs
#define fmin __builtin_fmin
#define fmax __builtin_fmax
HELPER int max(int a, int b) { return a > b ? a : b; }

HELPER float sum_of_256(float value) {
  SHARED float partials[4];
  for (int distance = 32; distance; distance /= 2) {
    int from = (LOCAL(x) % 64 ^ distance) * 4, bits = __builtin_bit_cast(int, value);
    value += __builtin_bit_cast(float, __builtin_amdgcn_ds_bpermute(from, bits));
  }
  if (LOCAL(x) % 64 == 0) partials[LOCAL(x) / 64] = value;
  BARRIER();
  return partials[0] + partials[1] + partials[2] + partials[3];
}
#endif

#define ID(d) (GROUP(d) * SIZE(d) + LOCAL(d))
#define IN(type) const type *__restrict__
#define OUT(type) type *__restrict__
