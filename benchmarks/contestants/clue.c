/* The example's CLUE in C: the same tiles, the same radix sort and the same searches. */
#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define PARALLEL _Pragma("omp parallel for schedule(dynamic, 4096)")
enum { MOST_TILES_PER_POINT = 4, DIGIT_BITS = 11 };
typedef struct { float left, bottom, per_unit; int columns, rows; } Tiling;
typedef struct { int first_row, last_row, first, last; } Window;

static int cell(float value, float origin, float per_unit, int count) {
  int place = (value - origin) * per_unit;
  return place < 0 ? 0 : place < count ? place : count - 1;
}

static Window window(Tiling t, float x, float y, float reach) {
  reach *= 1.000001f;
  return (Window){
      cell(y - reach, t.bottom, t.per_unit, t.rows), cell(y + reach, t.bottom, t.per_unit, t.rows),
      cell(x - reach, t.left, t.per_unit, t.columns), cell(x + reach, t.left, t.per_unit, t.columns)};
}

static Tiling choose_tiling(long n, const float *x, const float *y, float reach) {
  float left = *x, right = *x, bottom = *y, top = *y;
  for (long i = 0; i < n; i++) {
    left = fminf(left, x[i]), right = fmaxf(right, x[i]);
    bottom = fminf(bottom, y[i]), top = fmaxf(top, y[i]);
  }
  double width = right - left, height = top - bottom, most = MOST_TILES_PER_POINT * n;
  double size = fmax(fmax(reach, sqrt(width * height / most)), fmax(width, height) / most);
  return (Tiling){left, bottom, 1 / size, width / size + 1, height / size + 1};
}

/* The values follow the keys, n further on. */
static void sort_pass(long n, const int *from, int *to, int shift, int width) {
  int stretches = omp_get_max_threads(), mask = (1 << width) - 1, total = 0;
  int *table = calloc(stretches << width, sizeof *table);
#pragma omp parallel for
  for (long s = 0; s < stretches; s++)
    for (long i = n * s / stretches; i < n * (s + 1) / stretches; i++)
      table[s << width | (from[i] >> shift & mask)]++;
  for (int digit = 0; digit <= mask; digit++)
    for (int s = 0; s < stretches; s++) {
      int count = table[s << width | digit];
      table[s << width | digit] = total, total += count;
    }
#pragma omp parallel for
  for (long s = 0; s < stretches; s++)
    for (long i = n * s / stretches; i < n * (s + 1) / stretches; i++) {
      int place = table[s << width | (from[i] >> shift & mask)]++;
      to[place] = from[i], to[n + place] = from[n + i];
    }
  free(table);
}

void clue(long n, int32_t *cluster, const float *given_x, const float *given_y,
          const float *given_weight, float dc, float rhoc, float dm) {
  static int *memory; /* kept from call to call, as offload's allocator does */
  static long capacity;
  Tiling t = choose_tiling(n, given_x, given_y, fminf(dc, dm));
  long count = (long)t.rows * t.columns + 1;
  if (capacity < 10 * n + count) memory = realloc(memory, (capacity = 10 * n + count) * 4);
  int *tiles = memory, *spare = tiles + 2 * n, *higher = spare + 2 * n, *seeds = higher + n;
  float *restrict xs = (float *)(seeds + n), *restrict ys = xs + n;
  float *restrict weights = ys + n, *restrict density = weights + n;
  int *restrict starts = memory + 10 * n;

  PARALLEL for (long i = 0; i < n; i++) {
    int row = cell(given_y[i], t.bottom, t.per_unit, t.rows);
    tiles[i] = row * t.columns + cell(given_x[i], t.left, t.per_unit, t.columns), tiles[n + i] = i;
  }
  int bits = 64 - __builtin_clzl(count), passes = (bits + DIGIT_BITS - 1) / DIGIT_BITS;
  for (int shift = 0, width = (bits + passes - 1) / passes; shift < bits; shift += width) {
    int *sorted = spare;
    sort_pass(n, tiles, sorted, shift, width);
    spare = tiles, tiles = sorted;
  }
  const int *restrict order = tiles + n;
  PARALLEL for (long i = 0; i < n; i++) {
    xs[i] = given_x[order[i]], ys[i] = given_y[order[i]], weights[i] = given_weight[order[i]];
    for (long tile = i ? tiles[i - 1] + 1 : 0; tile <= tiles[i]; tile++) starts[tile] = i;
  }
  for (long tile = tiles[n - 1] + 1; tile < count; tile++) starts[tile] = n;

  PARALLEL for (int i = 0; i < n; i++) {
    float x = xs[i], y = ys[i], others = 0;
    Window w = window(t, x, y, dc);
    for (long tile = w.first_row * t.columns; tile <= w.last_row * t.columns; tile += t.columns)
      for (int j = starts[tile + w.first]; j < starts[tile + w.last + 1]; j++)
        others += weights[j] * ((fmaxf(fabsf(xs[j] - x), fabsf(ys[j] - y)) <= dc) & (j != i));
    density[i] = weights[i] + 0.5f * others;
  }
  PARALLEL for (long i = 0; i < n; i++) {
    float x = xs[i], y = ys[i], least = 3e38f;
    int nearest = -1, nearest_index = INT32_MAX;
    Window w = window(t, x, y, dm);
    for (long tile = w.first_row * t.columns; tile <= w.last_row * t.columns; tile += t.columns)
      for (int j = starts[tile + w.first]; j < starts[tile + w.last + 1]; j++) {
        float dx = xs[j] - x, dy = ys[j] - y, distance = dx * dx + dy * dy;
        if (distance > least || fmaxf(fabsf(dx), fabsf(dy)) > dm) continue;
        int is_higher = density[j] > density[i] || (density[j] == density[i] && order[j] > order[i]);
        if (is_higher && (distance < least || order[j] < nearest_index))
          nearest = j, nearest_index = order[j], least = distance;
      }
    int is_alone = nearest < 0 || fmaxf(fabsf(xs[nearest] - x), fabsf(ys[nearest] - y)) > dc;
    int is_seed = seeds[order[i]] = is_alone && density[i] >= rhoc;
    higher[i] = is_seed ? -1 : nearest;
  }
  for (long i = 0, total = 0; i < n; i++) total += seeds[i], seeds[i] *= total;
  PARALLEL for (long i = 0; i < n; i++) {
    long top = i;
    while (higher[top] >= 0) top = higher[top];
    cluster[order[i]] = seeds[order[top]] - 1;
  }
}
