// small_kernels.py and examples/kernels.py in C++: 32-bit indices, no checks, nothing aliased.
#include "portable.h"
#define TILE 16

KERNEL void saxpy(int n, float a, IN(float) x, OUT(float) y) {
  int i = ID(x);
  if (i < n) y[i] += a * x[i];
}

KERNEL void stencil(int rows, int columns, IN(float) grid, OUT(float) out, int pitch) {
  int y = ID(y), x = ID(x), at = (y + 1) * pitch + x + 1;
  if (y >= rows || x >= columns) return;
  out[at] = 0.25f * (grid[at - pitch] + grid[at + pitch] + (grid[at - 1] + grid[at + 1]));
}

KERNEL BOUNDS(256) void matmul(IN(float) a, IN(float) b, OUT(float) c, int depth, int width) {
  SHARED float tile_a[TILE][TILE], tile_b[TILE][TILE];
  int y = LOCAL(y), x = LOCAL(x), row = GROUP(y) * TILE + y, column = GROUP(x) * TILE + x;
  float total = 0;
  for (int start = 0; start < depth; start += TILE) {
    tile_a[y][x] = a[row * depth + start + x];
    tile_b[y][x] = b[(start + y) * width + column];
    BARRIER();
    for (int k = 0; k < TILE; k++) total += tile_a[y][k] * tile_b[k][x];
    BARRIER();
  }
  c[row * width + column] = total;
}

KERNEL BOUNDS(256) void reduction(IN(float) x, int n, OUT(float) total) {
  int i = GROUP(x) * 256 + LOCAL(x);
  float partial = sum_of_256(i < n ? x[i] : 0);
  if (LOCAL(x) == 0) ATOMIC_ADD(total, partial);
}

KERNEL void nbody(int n, IN(float) x, IN(float) y, IN(float) z, IN(float) mass, int count,
                  OUT(float) pull) {
  int i = ID(x);
  if (i >= n) return;
  float along_x = 0, along_y = 0, along_z = 0;
  for (int j = 0; j < count; j++) {
    float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
    float square = dx * dx + dy * dy + dz * dz + 0.01f;
    float strength = mass[j] / (square * sqrtf(square));
    along_x += strength * dx, along_y += strength * dy, along_z += strength * dz;
  }
  pull[i] = along_x, pull[n + i] = along_y, pull[2 * n + i] = along_z;
}

KERNEL void math_loop(int n, IN(float) x, OUT(float) out, int rounds) {
  int i = ID(x);
  if (i >= n) return;
  float value = x[i];
  for (int round = 0; round < rounds; round++)
    value = expf(-value) * sinf(value) + logf(value + 2) / sqrtf(value + 3);
  out[i] = value;
}

KERNEL void black_scholes(int n, OUT(float) prices, IN(float) spot, IN(float) strike,
                          IN(float) years, float rate, float volatility) {
  int i = ID(x);
  if (i >= n) return;
  float spread = volatility * sqrtf(years[i]);
  float d1 = (logf(spot[i] / strike[i]) + (rate + 0.5f * volatility * volatility) * years[i]) / spread;
  float first = 0.5f + 0.5f * erff(d1 * 0.70710678f);
  float second = 0.5f + 0.5f * erff((d1 - spread) * 0.70710678f);
  prices[i] = spot[i] * first - strike[i] * expf(-rate * years[i]) * second;
}

KERNEL void exponential(int n, IN(float) x, OUT(float) out) {
  int i = ID(x);
  if (i < n) out[i] = expf(x[i]);
}

KERNEL void power(int n, IN(float) x, IN(float) y, OUT(float) out) {
  int i = ID(x);
  if (i < n) out[i] = powf(x[i], y[i]);
}

KERNEL void flatten(int n, IN(float) x, int pitch, OUT(float) out, int w) {
  int i = ID(x);
  if (i < n) out[i] = x[i / w * pitch + i % w];
}
