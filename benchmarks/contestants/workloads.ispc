/* The workloads in ISPC. Each exported function deals its outer loop to tasks. */
#define TASKS 64
#define FIRST(n) ((n) * taskIndex / taskCount)
#define LAST(n) ((n) * (taskIndex + 1) / taskCount)
typedef const uniform float *uniform Floats;
typedef const uniform int32 *uniform Integers;
typedef uniform float *uniform Results;

task void triad_part(uniform int64 n, Results a, Floats b, Floats c, uniform float scale) {
  foreach (i = FIRST(n) ... LAST(n)) a[i] = b[i] + scale * c[i];
}

export void triad(uniform int64 n, Results a, Floats b, Floats c, uniform float scale) {
  launch[TASKS] triad_part(n, a, b, c, scale);
}

task void dot_part(uniform int64 n, Results partials, Floats x, Floats y) {
  float sum = 0;
  foreach (i = FIRST(n) ... LAST(n)) sum += x[i] * y[i];
  partials[taskIndex] = reduce_add(sum);
}

export void dot(uniform int64 n, Results total, Floats x, Floats y) {
  uniform float partials[TASKS];
  launch[TASKS] dot_part(n, partials, x, y);
  sync;
  *total = 0;
  for (uniform int part = 0; part < TASKS; part++) *total += partials[part];
}

task void stencil_part(uniform int rows, uniform int columns, Results out, Floats grid) {
  uniform int pitch = columns + 2;
  for (uniform int row = FIRST(rows); row < LAST(rows); row++) {
    Floats here = grid + (row + 1) * pitch + 1;
    foreach (i = 0 ... columns)
      out[row * columns + i] =
          0.25f * (here[i - pitch] + here[i + pitch] + here[i - 1] + here[i + 1]) - here[i];
  }
}

export void stencil(uniform int64 rows, uniform int64 columns, Results out, Floats grid) {
  launch[TASKS] stencil_part(rows, columns, out, grid);
}

/* ISPC has no erf. This is formula 26.2.17 of Abramowitz and Stegun, good to 7.5e-8. */
static inline float normal_cdf(float x) {
  float t = 1 / (1 + 0.2316419f * abs(x));
  float series = 1.781477937f + t * (-1.821255978f + t * 1.330274429f);
  series = t * (0.319381530f + t * (-0.356563782f + t * series));
  float tail = 0.3989422804f * exp(-0.5f * x * x) * series;
  return x > 0 ? 1 - tail : tail;
}

task void black_scholes_part(uniform int64 n, Results prices, Floats spot, Floats strike,
                             Floats years, uniform float rate, uniform float volatility) {
  foreach (i = FIRST(n) ... LAST(n)) {
    float spread = volatility * sqrt(years[i]);
    float drift = (rate + 0.5f * volatility * volatility) * years[i];
    float d1 = (log(spot[i] / strike[i]) + drift) / spread;
    float discounted = strike[i] * exp(-rate * years[i]);
    prices[i] = spot[i] * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
  }
}

export void black_scholes(uniform int64 n, Results prices, Floats spot, Floats strike,
                          Floats years, uniform float rate, uniform float volatility) {
  launch[TASKS] black_scholes_part(n, prices, spot, strike, years, rate, volatility);
}

task void nbody_part(uniform int n, Results pull, Floats x, Floats y, Floats z, Floats mass) {
  foreach (i = FIRST(n) ... LAST(n)) {
    float own_x = x[i], own_y = y[i], own_z = z[i], along_x = 0, along_y = 0, along_z = 0;
    for (uniform int j = 0; j < n; j++) {
      float dx = x[j] - own_x, dy = y[j] - own_y, dz = z[j] - own_z;
      float inverse = rsqrt(dx * dx + dy * dy + dz * dz + 0.01f);
      float strength = mass[j] * inverse * inverse * inverse;
      along_x += strength * dx, along_y += strength * dy, along_z += strength * dz;
    }
    pull[i] = along_x, pull[n + i] = along_y, pull[2 * n + i] = along_z;
  }
}

export void nbody(uniform int64 n, Results pull, Floats x, Floats y, Floats z, Floats mass) {
  launch[TASKS] nbody_part(n, pull, x, y, z, mass);
}

task void mandelbrot_row(uniform int columns, uniform int32 counts[], uniform float step,
                         uniform int rounds) {
  uniform int row = taskIndex;
  uniform float imaginary = row * step - 1.5f;
  foreach (column = 0 ... columns) {
    float real = column * step - 2, x = 0, y = 0;
    int count = 0;
    for (; count < rounds; count++) {
      if (x * x + y * y > 4) break;
      unmasked { /* lanes that have left may hold anything */
        float next = x * x - y * y + real;
        y = 2 * x * y + imaginary, x = next;
      }
    }
    counts[row * columns + column] = count;
  }
}

export void mandelbrot(uniform int64 rows, uniform int64 columns, uniform int32 counts[],
                       uniform float step, uniform int64 rounds) {
  launch[rows] mandelbrot_row(columns, counts, step, rounds);
}

#define ROWS 4 /* of the result, held in registers */

task void matmul_rows(uniform int n, Results c, Floats a, Floats b) {
  uniform int first = taskIndex * ROWS;
  foreach (column = 0 ... n) {
    float total[ROWS] = {0, 0, 0, 0};
    for (uniform int k = 0; k < n; k++) {
      float below = b[k * n + column];
      for (uniform int row = 0; row < ROWS; row++) total[row] += a[(first + row) * n + k] * below;
    }
    for (uniform int row = 0; row < ROWS; row++) c[(first + row) * n + column] = total[row];
  }
}

export void matmul(uniform int64 rows, uniform int64 n, Results c, Floats a, Floats b) {
  launch[rows / ROWS] matmul_rows(n, c, a, b);
}

task void spmv_part(uniform int64 n, Results y, Integers starts, Integers columns, Floats values,
                    Floats x) {
  for (uniform int row = FIRST(n); row < LAST(n); row++) {
    float total = 0;
    foreach (entry = starts[row] ... starts[row + 1]) total += values[entry] * x[columns[entry]];
    y[row] = reduce_add(total);
  }
}

export void spmv(uniform int64 n, Results y, Integers starts, Integers columns, Floats values,
                 Floats x) {
  launch[TASKS] spmv_part(n, y, starts, columns, values, x);
}
