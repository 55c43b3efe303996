// The workloads in CUDA C++, for CuPy's raw kernels. Each takes its output's rows and columns first.
#define TILE 16
#define KERNEL(name, ...) extern "C" __global__ void name(int rows, int n, __VA_ARGS__)
#define X int(blockIdx.x * blockDim.x + threadIdx.x)
#define Y int(blockIdx.y * blockDim.y + threadIdx.y)
typedef const float *__restrict__ Floats;
typedef const int *__restrict__ Integers;

KERNEL(triad, float *a, Floats b, Floats c, float scale) {
  if (X < n) a[X] = b[X] + scale * c[X];
}

KERNEL(dot, float *total, Floats x, Floats y) {
  __shared__ float partials[8];
  float sum = X < n ? x[X] * y[X] : 0;
  for (int distance = 16; distance; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
  if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x) return;
  for (int warp = 1; warp < 8; warp++) sum += partials[warp];
  atomicAdd(total, sum);
}

KERNEL(stencil, float *out, Floats grid) {
  int pitch = n + 2, i = (Y + 1) * pitch + X + 1;
  if (X < n && Y < rows)
    out[Y * n + X] = 0.25f * (grid[i - pitch] + grid[i + pitch] + grid[i - 1] + grid[i + 1]) - grid[i];
}

KERNEL(black_scholes, float *prices, Floats spot, Floats strike, Floats years, float rate, float volatility) {
  if (X >= n) return;
  float spread = volatility * sqrtf(years[X]);
  float d1 = (logf(spot[X] / strike[X]) + (rate + 0.5f * volatility * volatility) * years[X]) / spread;
  float first = 0.5f + 0.5f * erff(d1 * 0.70710678f);
  float second = 0.5f + 0.5f * erff((d1 - spread) * 0.70710678f);
  prices[X] = spot[X] * first - strike[X] * expf(-rate * years[X]) * second;
}

KERNEL(nbody, float *pull, Floats x, Floats y, Floats z, Floats mass) {
  if (X >= n) return;
  float along_x = 0, along_y = 0, along_z = 0;
  for (int j = 0; j < n; j++) {
    float dx = x[j] - x[X], dy = y[j] - y[X], dz = z[j] - z[X];
    float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
    float strength = mass[j] * inverse * inverse * inverse;
    along_x += strength * dx, along_y += strength * dy, along_z += strength * dz;
  }
  pull[X] = along_x, pull[n + X] = along_y, pull[2 * n + X] = along_z;
}

KERNEL(mandelbrot, int *counts, float step, int rounds) {
  float real = X * step - 2, imaginary = Y * step - 1.5f, x = 0, y = 0;
  int count = 0;
  for (; count < rounds && x * x + y * y <= 4; count++) {
    float next = x * x - y * y + real;
    y = 2 * x * y + imaginary, x = next;
  }
  if (X < n && Y < rows) counts[Y * n + X] = count;
}

KERNEL(matmul, float *c, Floats a, Floats b) {
  __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y;
  float total = 0;
  for (int start = 0; start < n; start += TILE) {
    tile_a[y][x] = a[Y * n + start + x], tile_b[y][x] = b[(start + y) * n + X];
    __syncthreads();
    for (int k = 0; k < TILE; k++) total += tile_a[y][k] * tile_b[k][x];
    __syncthreads();
  }
  c[Y * n + X] = total;
}

KERNEL(histogram, int *counts, Floats values) {
  if (X < n) atomicAdd(counts + int(values[X] * 256), 1);
}

KERNEL(spmv, float *y, Integers starts, Integers columns, Floats values, Floats x) {
  if (X >= n) return;
  float total = 0;
  for (int entry = starts[X]; entry < starts[X + 1]; entry++) total += values[entry] * x[columns[entry]];
  y[X] = total;
}
