// The workloads in OpenCL C, as suits a CPU: where a loop in a work-item is faster, it has one.
#define TILE 16
#define BLOCK 4096
#define IN(type) __global const type *restrict
#define OUT(type) __global type *restrict

__kernel void triad(OUT(float) a, IN(float) b, IN(float) c, float scale) {
  size_t i = get_global_id(0);
  a[i] = b[i] + scale * c[i];
}

__kernel void dot_product(OUT(float) total, IN(float) x, IN(float) y) {
  size_t first = get_global_id(0) * BLOCK;
  float partial = 0;
  for (size_t i = first; i < first + BLOCK; i++) partial += x[i] * y[i];
  volatile __global int *word = (volatile __global int *)total;
  for (int old = *word; atomic_cmpxchg(word, old, as_int(as_float(old) + partial)) != old;)
    old = *word;
}

__kernel void stencil(OUT(float) out, IN(float) grid) {
  size_t column = get_global_id(0), row = get_global_id(1), pitch = get_global_size(0) + 2;
  size_t i = (row + 1) * pitch + column + 1;
  float around = grid[i - pitch] + grid[i + pitch] + grid[i - 1] + grid[i + 1];
  out[row * (pitch - 2) + column] = 0.25f * around - grid[i];
}

// PoCL's math functions are vectorised only for vector types.
__kernel void black_scholes(OUT(float) prices, IN(float) spots, IN(float) strikes, IN(float) times,
                            float rate, float volatility) {
  size_t i = get_global_id(0);
  float16 spot = vload16(i, spots), strike = vload16(i, strikes), years = vload16(i, times);
  float16 spread = volatility * sqrt(years);
  float16 d1 = (log(spot / strike) + (rate + 0.5f * volatility * volatility) * years) / spread;
  float16 first = 0.5f + 0.5f * erf(d1 * M_SQRT1_2_F);
  float16 second = 0.5f + 0.5f * erf((d1 - spread) * M_SQRT1_2_F);
  vstore16(spot * first - strike * exp(-rate * years) * second, i, prices);
}

__kernel void nbody(OUT(float) pull, IN(float) x, IN(float) y, IN(float) z, IN(float) mass) {
  size_t i = get_global_id(0), n = get_global_size(0);
  float along_x = 0, along_y = 0, along_z = 0;
  for (size_t j = 0; j < n; j++) {
    float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
    float inverse = 1 / sqrt(dx * dx + dy * dy + dz * dz + 0.01f);
    float strength = mass[j] * inverse * inverse * inverse;
    along_x += strength * dx, along_y += strength * dy, along_z += strength * dz;
  }
  pull[i] = along_x, pull[n + i] = along_y, pull[2 * n + i] = along_z;
}

__kernel void mandelbrot(OUT(int) counts, float step, int rounds) {
  int column = get_global_id(0), row = get_global_id(1), count = 0;
  float real = column * step - 2, imaginary = row * step - 1.5f, x = 0, y = 0;
  for (; count < rounds && x * x + y * y <= 4; count++) {
    float next = x * x - y * y + real;
    y = 2 * x * y + imaginary, x = next;
  }
  counts[row * get_global_size(0) + column] = count;
}

__kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))
void matmul(OUT(float) c, IN(float) a, IN(float) b) {
  __local float tile_a[TILE][TILE], tile_b[TILE][TILE];
  int column = get_global_id(0), row = get_global_id(1), n = get_global_size(0);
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

__kernel void histogram(OUT(int) counts, IN(float) values) {
  size_t first = get_global_id(0) * 16 * BLOCK;
  int own[256] = {0};
  for (size_t i = first; i < first + 16 * BLOCK; i++) own[(int)(values[i] * 256)]++;
  for (int bin = 0; bin < 256; bin++) atomic_add(counts + bin, own[bin]);
}

__kernel void spmv(OUT(float) y, IN(int) starts, IN(int) columns, IN(float) values, IN(float) x) {
  size_t row = get_global_id(0);
  float total = 0;
  for (int entry = starts[row]; entry < starts[row + 1]; entry++)
    total += values[entry] * x[columns[entry]];
  y[row] = total;
}
