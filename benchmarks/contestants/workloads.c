/* The workloads in C with OpenMP, written so that a compiler can vectorise them. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#define PARALLEL _Pragma("omp parallel for")
#define UNEVEN _Pragma("omp parallel for schedule(dynamic, 8)")
typedef const float *restrict Floats;
typedef const int32_t *restrict Integers;

void triad(long n, float *restrict a, Floats b, Floats c, float scale) {
  PARALLEL for (long i = 0; i < n; i++) a[i] = b[i] + scale * c[i];
}

void dot(long n, float *total, Floats x, Floats y) {
  double sum = 0; /* in blocks, or float32 would lose too much */
#pragma omp parallel for reduction(+ : sum)
  for (long start = 0; start < n; start += 4096) {
    float partial = 0;
    for (long i = start; i < (start + 4096 < n ? start + 4096 : n); i++) partial += x[i] * y[i];
    sum += partial;
  }
  *total = sum;
}

void stencil(long rows, long columns, float *restrict out, Floats grid) {
  long pitch = columns + 2;
  PARALLEL for (long row = 0; row < rows; row++) {
    Floats here = grid + (row + 1) * pitch + 1;
    float *restrict result = out + row * columns;
#pragma omp simd
    for (long i = 0; i < columns; i++)
      result[i] = 0.25f * (here[i - pitch] + here[i + pitch] + here[i - 1] + here[i + 1]) - here[i];
  }
}

void black_scholes(long n, float *restrict prices, Floats spot, Floats strike, Floats years,
                   float rate, float volatility) {
#pragma omp parallel for simd
  for (long i = 0; i < n; i++) {
    float spread = volatility * sqrtf(years[i]);
    float drift = (rate + 0.5f * volatility * volatility) * years[i];
    float d1 = (logf(spot[i] / strike[i]) + drift) / spread;
    float first = 0.5f + 0.5f * erff(d1 * (float)M_SQRT1_2);
    float second = 0.5f + 0.5f * erff((d1 - spread) * (float)M_SQRT1_2);
    prices[i] = spot[i] * first - strike[i] * expf(-rate * years[i]) * second;
  }
}

void nbody(long n, float *restrict pull, Floats x, Floats y, Floats z, Floats mass) {
  PARALLEL for (long i = 0; i < n; i++) {
    float along_x = 0, along_y = 0, along_z = 0;
    for (long j = 0; j < n; j++) {
      float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
      float inverse = 1 / sqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
      float strength = mass[j] * inverse * inverse * inverse;
      along_x += strength * dx, along_y += strength * dy, along_z += strength * dz;
    }
    pull[i] = along_x, pull[n + i] = along_y, pull[2 * n + i] = along_z;
  }
}

void mandelbrot(long rows, long columns, int32_t *counts, float step, long rounds) {
  UNEVEN for (long row = 0; row < rows; row++) for (long column = 0; column < columns; column++) {
    float real = column * step - 2, imaginary = row * step - 1.5f, x = 0, y = 0;
    int count = 0;
    for (; count < rounds && x * x + y * y <= 4; count++) {
      float next = x * x - y * y + real;
      y = 2 * x * y + imaginary, x = next;
    }
    counts[row * columns + column] = count;
  }
}

/* Blocked by hand into as many lanes as the registers hold. The width must be a multiple. */
#ifdef __AVX512F__
enum { WIDTH = 16, VECTORS = 4 };
#else
enum { WIDTH = 8, VECTORS = 2 };
#endif
typedef float Lanes __attribute__((vector_size(4 * WIDTH)));
typedef int32_t Counts __attribute__((vector_size(4 * WIDTH)));

static inline int any(Counts mask) {
#if defined __AVX2__ && !defined __AVX512F__
  return __builtin_ia32_movmskps256((Lanes)mask);
#else
  int found = 0;
  for (int lane = 0; lane < WIDTH; lane++) found |= mask[lane];
  return found;
#endif
}

void mandelbrot_in_lanes(long rows, long columns, int32_t *counts, float step, long rounds) {
  UNEVEN for (long row = 0; row < rows; row++)
  for (long first = 0; first < columns; first += VECTORS * WIDTH) {
    Lanes real[VECTORS], x[VECTORS] = {0}, y[VECTORS] = {0};
    Counts count[VECTORS] = {0}, is_in[VECTORS];
    float imaginary = row * step - 1.5f;
    for (int v = 0; v < VECTORS; v++)
      for (int lane = 0; lane < WIDTH; lane++)
        real[v][lane] = (int)(first + v * WIDTH + lane) * step - 2, is_in[v][lane] = -1;
    for (long round = 0; round < rounds; round++) {
      Counts is_any_in = {0};
      for (int v = 0; v < VECTORS; v++) {
        is_in[v] &= x[v] * x[v] + y[v] * y[v] <= 4;
        count[v] -= is_in[v], is_any_in |= is_in[v];
        Lanes next = x[v] * x[v] - y[v] * y[v] + real[v];
        y[v] = 2 * x[v] * y[v] + imaginary, x[v] = next;
      }
      if (!any(is_any_in)) break;
    }
    memcpy(counts + row * columns + first, count, sizeof count);
  }
}

void matmul(long rows, long n, float *restrict c, Floats a, Floats b) {
  PARALLEL for (long row = 0; row < rows; row++) {
    float *restrict result = c + row * n;
    memset(result, 0, n * sizeof *c);
    for (long k = 0; k < n; k++)
      for (long column = 0; column < n; column++)
        result[column] += a[row * n + k] * b[k * n + column];
  }
}

void histogram(long n, int32_t *restrict counts, Floats values) {
  memset(counts, 0, 256 * sizeof *counts);
#pragma omp parallel for reduction(+ : counts[:256])
  for (long i = 0; i < n; i++) counts[(int)(values[i] * 256)]++;
}

void spmv(long n, float *restrict y, Integers starts, Integers columns, Floats values, Floats x) {
  PARALLEL for (long row = 0; row < n; row++) {
    float total = 0;
    for (long entry = starts[row]; entry < starts[row + 1]; entry++)
      total += values[entry] * x[columns[entry]];
    y[row] = total;
  }
}
