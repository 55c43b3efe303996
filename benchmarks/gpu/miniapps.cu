// applications/miniapps.py in C++: 32-bit indices, no checks, nothing aliased, short rows constant.
#include "portable.h"
typedef unsigned long long u64;
typedef unsigned char u8;

KERNEL void lbm_d2q9(int ny, int nx, IN(double) src, OUT(double) dst, IN(bool) solid, double omega) {
  const int CX[] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, CY[] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
  const int OPPOSITE[] = {0, 3, 4, 1, 2, 7, 8, 5, 6};
  const double WEIGHT[] = {4. / 9, 1. / 9, 1. / 9, 1. / 9, 1. / 9, 1. / 36, 1. / 36, 1. / 36, 1. / 36};
  int y = ID(y), x = ID(x);
  if (y >= ny || x >= nx) return;
  double f[9], rho = 0, ux = 0, uy = 0;
  for (int q = 0; q < 9; q++) {
    f[q] = src[(q * ny + (y - CY[q] + ny) % ny) * nx + (x - CX[q] + nx) % nx];
    rho += f[q], ux += CX[q] * f[q], uy += CY[q] * f[q];
  }
  if (solid[y * nx + x]) {
    for (int q = 0; q < 9; q++) dst[(q * ny + y) * nx + x] = f[OPPOSITE[q]];
    return;
  }
  ux /= rho, uy /= rho;
  for (int q = 0; q < 9; q++) {
    double cu = 3 * (CX[q] * ux + CY[q] * uy);
    double eq = WEIGHT[q] * rho * (1 + cu + 0.5 * cu * cu - 1.5 * (ux * ux + uy * uy));
    dst[(q * ny + y) * nx + x] = f[q] + omega * (eq - f[q]);
  }
}

KERNEL void xs_lookup(int n, IN(double) energy, IN(int) material, IN(int) counts, IN(int) members,
                      IN(double) density, int most, IN(double) grid, int points, OUT(double) out) {
  int i = ID(x);
  if (i >= n) return;
  double e = energy[i], macro[5] = {};
  int m = material[i];
  for (int j = 0; j < counts[m]; j++) {
    const double *table = grid + members[m * most + j] * points * 6;
    int low = 0, high = points - 1;
    while (high - low > 1) {
      int middle = (low + high) / 2;
      if (table[middle * 6] > e) high = middle;
      else low = middle;
    }
    const double *above = table + high * 6, *below = table + low * 6;
    double t = (above[0] - e) / (above[0] - below[0]);
    for (int c = 0; c < 5; c++)
      macro[c] += density[m * most + j] * (above[c + 1] - t * (above[c + 1] - below[c + 1]));
  }
  for (int c = 0; c < 5; c++) out[i * 5 + c] = macro[c];
}

KERNEL void docking(int n, IN(float) poses, IN(float) ligand, int ligands, IN(float) protein,
                    int proteins, OUT(float) out) {
  int p = ID(x);
  if (p >= n) return;
  float sa = sinf(poses[p]), ca = cosf(poses[p]), sb = sinf(poses[n + p]), cb = cosf(poses[n + p]);
  float total = 0;
  for (int a = 0; a < ligands; a++) {
    const float *own = ligand + a * 6;
    float u = ca * own[0] - sa * own[1], y = sa * own[0] + ca * own[1] + poses[4 * n + p];
    float x = cb * u + sb * own[2] + poses[3 * n + p], z = cb * own[2] - sb * u + poses[5 * n + p];
    for (int b = 0; b < proteins; b++) {
      const float *other = protein + b * 6;
      float dx = x - other[0], dy = y - other[1], dz = z - other[2];
      float r = sqrtf(dx * dx + dy * dy + dz * dz), contact = own[3] + other[3], gap = r - contact;
      if (gap < 0) total += 76 * (1 - r / contact);
      if (gap < 4) {
        float fade = gap < 0 ? 1 : 1 - gap * 0.25f;
        total += 45 * own[4] * other[4] * fade;
        if (own[5] < 0 || other[5] < 0) total += (own[5] + other[5]) * fade;
      }
    }
  }
  out[p] = total;
}

KERNEL void hex_forces(int n, IN(int) nodes, IN(double) x, IN(double) y, IN(double) z,
                       IN(double) pressure, OUT(double) force) {
  const int FACES[6][4] = {{0, 1, 2, 3}, {0, 4, 5, 1}, {1, 5, 6, 2}, {2, 6, 7, 3}, {3, 7, 4, 0}, {4, 7, 6, 5}};
  int e = ID(x);
  if (e >= n) return;
  double px[8], py[8], pz[8], normal[24] = {};
  for (int k = 0; k < 8; k++) {
    int node = nodes[e * 8 + k];
    px[k] = x[node], py[k] = y[node], pz[k] = z[node];
  }
#pragma unroll
  for (int face = 0; face < 6; face++) {
    int a = FACES[face][0], b = FACES[face][1], c = FACES[face][2], d = FACES[face][3];
    double ux = px[c] - px[a], uy = py[c] - py[a], uz = pz[c] - pz[a];
    double vx = px[d] - px[b], vy = py[d] - py[b], vz = pz[d] - pz[b];
    for (int k : FACES[face]) {
      normal[3 * k] += 0.125 * (uy * vz - uz * vy);
      normal[3 * k + 1] += 0.125 * (uz * vx - ux * vz);
      normal[3 * k + 2] += 0.125 * (ux * vy - uy * vx);
    }
  }
  for (int k = 0; k < 24; k++) force[e * 24 + k] = -pressure[e] * normal[k];
}

KERNEL void pic_deposit(int n, IN(double) x, IN(double) y, IN(double) z, IN(double) charge,
                        OUT(double) rho, int rows, int columns) {
  int p = ID(x);
  if (p >= n) return;
  int i = x[p], j = y[p], k = z[p];
  double fx = x[p] - i, fy = y[p] - j, fz = z[p] - k;
  for (int a = 0; a < 2; a++)
    for (int b = 0; b < 2; b++)
      for (int c = 0; c < 2; c++) {
        double w = (a ? fx : 1 - fx) * (b ? fy : 1 - fy) * (c ? fz : 1 - fz);
        ATOMIC_ADD(rho + ((i + a) * rows + j + b) * columns + k + c, w * charge[p]);
      }
}

KERNEL void pic_push(int n, OUT(double) xs, OUT(double) us, IN(double) field, int rows, int columns,
                     double dt) {
  int p = ID(x);
  if (p >= n) return;
  double *x = xs + 3 * p, *u = us + 3 * p, at[6];
  int i = x[0], j = x[1];
  double fx = x[0] - i, fy = x[1] - j, h = 0.5 * dt;
  const double *low = field + (i * columns + j) * 6, *high = low + columns * 6;
  for (int c = 0; c < 6; c++)
    at[c] = (low[c] * (1 - fy) + low[6 + c] * fy) * (1 - fx) + (high[c] * (1 - fy) + high[6 + c] * fy) * fx;
  double ux = u[0] + h * at[0], uy = u[1] + h * at[1], uz = u[2] + h * at[2];
  double g = h / sqrt(1 + ux * ux + uy * uy + uz * uz), tx = g * at[3], ty = g * at[4], tz = g * at[5];
  double s = 2 / (1 + tx * tx + ty * ty + tz * tz);
  double wx = ux + uy * tz - uz * ty, wy = uy + uz * tx - ux * tz, wz = uz + ux * ty - uy * tx;
  u[0] = ux + s * (wy * tz - wz * ty) + h * at[0];
  u[1] = uy + s * (wz * tx - wx * tz) + h * at[1];
  u[2] = uz + s * (wx * ty - wy * tx) + h * at[2];
  for (int axis = 0; axis < 3; axis++) {
    double rest = fmod(x[axis] + dt * u[axis], double(rows - 1));
    x[axis] = rest < 0 ? rest + (rows - 1) : rest;
  }
}

KERNEL void lennard_jones(int n, IN(double) x, IN(int) start, int cells, double box, OUT(double) force) {
  int i = ID(x);
  if (i >= n) return;
  double xi = x[3 * i], yi = x[3 * i + 1], zi = x[3 * i + 2], fx = 0, fy = 0, fz = 0;
  int cx = xi * cells / box, cy = yi * cells / box, cz = zi * cells / box;
  for (int a = cx - 1 + cells; a < cx + 2 + cells; a++)
    for (int b = cy - 1 + cells; b < cy + 2 + cells; b++)
      for (int c = cz - 1 + cells; c < cz + 2 + cells; c++) {
        int cell = (a % cells * cells + b % cells) * cells + c % cells;
        double sx = (a / cells - 1) * box, sy = (b / cells - 1) * box, sz = (c / cells - 1) * box;
        for (int j = start[cell]; j < start[cell + 1]; j++) {
          double dx = xi - x[3 * j] - sx, dy = yi - x[3 * j + 1] - sy, dz = zi - x[3 * j + 2] - sz;
          double r2 = dx * dx + dy * dy + dz * dz;
          if (r2 < 6.25 && j != i) {
            double inverse = 1 / r2, sixth = inverse * inverse * inverse;
            double f = 48 * sixth * (sixth - 0.5) * inverse;
            fx += f * dx, fy += f * dy, fz += f * dz;
          }
        }
      }
  force[3 * i] = fx, force[3 * i + 1] = fy, force[3 * i + 2] = fz;
}

KERNEL void wave_25pt(int na, int nb, int nc, IN(double) now, OUT(double) before, IN(double) speed) {
  const double LAPLACE[] = {-205. / 72, 8. / 5, -1. / 5, 8. / 315, -1. / 560};
  int a = ID(z), b = ID(y), c = ID(x), row = nc + 8, plane = (nb + 8) * row;
  if (a >= na || b >= nb || c >= nc) return;
  int at = (a + 4) * plane + (b + 4) * row + c + 4;
  double total = 3 * LAPLACE[0] * now[at];
  for (int r = 1; r < 5; r++)
    total += LAPLACE[r] * (now[at - r * plane] + now[at + r * plane] + now[at - r * row] +
                           now[at + r * row] + now[at - r] + now[at + r]);
  before[at] = 2 * now[at] - before[at] + speed[at] * total;
}

HELPER double uniform(u64 &state) {
  state = state * 6364136223846793005ull + 1442695040888963407ull;
  return double(state >> 11) * 0x1p-53;
}

HELPER u64 seeded(int index) {
  u64 z = u64(index + 1) * 0x9E3779B97F4A7C15ull;
  return (z ^ z >> 30) * 0xBF58476D1CE4E5B9ull;
}

KERNEL void path_tracer(int rows, int columns, IN(double) spheres, int count, int samples,
                        OUT(double) image) {
  const double PI = 3.141592653589793;
  int row = ID(y), column = ID(x);
  if (row >= rows || column >= columns) return;
  u64 state = seeded(row * columns + column);
  double light = 0;
  for (int sample = 0; sample < samples; sample++) {
    double ox = 0, oy = 0, oz = 0, weight = 1;
    double dx = double(column) / columns - 0.5, dy = 0.5 - double(row) / rows, dz = 0.7;
    for (int bounce = 0; bounce < 6; bounce++) {
      double norm = 1 / sqrt(dx * dx + dy * dy + dz * dz), nearest = 1e30;
      dx *= norm, dy *= norm, dz *= norm;
      int hit = -1;
      for (int s = 0; s < count; s++) {
        const double *it = spheres + 5 * s;
        double lx = it[0] - ox, ly = it[1] - oy, lz = it[2] - oz, b = lx * dx + ly * dy + lz * dz;
        double square = b * b - (lx * lx + ly * ly + lz * lz) + it[3] * it[3];
        if (square > 0) {
          double t = b - sqrt(square);
          if (1e-4 < t && t < nearest) nearest = t, hit = s;
        }
      }
      if (hit < 0) {
        light += weight * (0.6 + 0.4 * dy);
        break;
      }
      ox += nearest * dx, oy += nearest * dy, oz += nearest * dz;
      const double *it = spheres + 5 * hit;
      double u = uniform(state), v = uniform(state), ring = 2 * sqrt(u - u * u);
      dx = (ox - it[0]) / it[3] + ring * cos(2 * PI * v);
      dy = (oy - it[1]) / it[3] + ring * sin(2 * PI * v);
      dz = (oz - it[2]) / it[3] + 1 - 2 * u;
      weight *= it[4];
    }
  }
  image[row * columns + column] = light / samples;
}

HELPER double pull(double x, double v, double mu) { return mu * (1 - x * x) * v - x; }

KERNEL void ode_ensemble(int n, IN(double) mu, double end, OUT(double) out) {
  int i = ID(x);
  if (i >= n) return;
  double x = 2, v = 0, t = 0, h = 1e-3, a1 = v, b1 = pull(x, v, mu[i]);
  while (t < end) {
    h = fmin(h, end - t);
    double a2 = v + 0.5 * h * b1, b2 = pull(x + 0.5 * h * a1, a2, mu[i]);
    double a3 = v + 0.75 * h * b2, b3 = pull(x + 0.75 * h * a2, a3, mu[i]);
    double nx = x + h * (2 * a1 + 3 * a2 + 4 * a3) / 9, nv = v + h * (2 * b1 + 3 * b2 + 4 * b3) / 9;
    double a4 = nv, b4 = pull(nx, nv, mu[i]);
    double error = h / 72e-7 * fmax(fabs(6 * a2 - 5 * a1 + 8 * a3 - 9 * a4), fabs(6 * b2 - 5 * b1 + 8 * b3 - 9 * b4));
    if (error <= 1) x = nx, v = nv, t += h, a1 = a4, b1 = b4;
    h *= fmin(4.0, fmax(0.2, 0.9 * pow(error + 1e-12, -1. / 3)));
  }
  out[2 * i] = x, out[2 * i + 1] = v;
}

KERNEL void smith_waterman(int n, IN(u8) a, int length_a, IN(u8) b, int length_b, IN(int) scores,
                           OUT(int) rows, OUT(int) out) {
  int p = ID(x);
  if (p >= n) return;
  int *row = rows + p * (length_b + 1), best = 0;
  for (int j = 0; j <= length_b; j++) row[j] = 0;
  for (int i = 0; i < length_a; i++) {
    int diagonal = 0, left = 0;
    for (int j = 0; j < length_b; j++) {
      int up = row[j + 1], score = scores[a[p * length_a + i] * 20 + b[p * length_b + j]];
      row[j + 1] = left = max(max(0, diagonal + score), max(up - 2, left - 2));
      diagonal = up, best = max(best, left);
    }
  }
  out[p] = best;
}

KERNEL void bfs_level(int n, IN(long) start, IN(int) edges, IN(int) level, int depth, OUT(int) parent) {
  int v = ID(x);
  if (v >= n || level[v] >= 0) return;
  for (long e = start[v]; e < start[v + 1]; e++)
    if (level[edges[e]] == depth) {
      parent[v] = edges[e];
      break;
    }
}

KERNEL void tridiagonal(int systems, int n, IN(double) low, IN(double) diagonal, IN(double) high,
                        OUT(double) x) {
  int s = ID(x), row = s * n;
  if (s >= systems) return;
  double c[256];
  c[0] = high[row] / diagonal[row];
  x[row] /= diagonal[row];
  for (int k = 1; k < n; k++) {
    double pivot = 1 / (diagonal[row + k] - low[row + k] * c[k - 1]);
    c[k] = high[row + k] * pivot;
    x[row + k] = (x[row + k] - low[row + k] * x[row + k - 1]) * pivot;
  }
  for (int k = n - 2; k >= 0; k--) x[row + k] -= c[k] * x[row + k + 1];
}

KERNEL void monte_carlo(int n, double thickness, double albedo, OUT(int) fate) {
  int i = ID(x), collisions = 0;
  if (i >= n) return;
  u64 state = seeded(i);
  for (double depth = 0, cosine = 1;; collisions++) {
    depth -= cosine * log(1 - uniform(state));
    double u = uniform(state);
    if (depth < 0 || depth > thickness || u > albedo) break;
    cosine = 2 * uniform(state) - 1;
  }
  fate[i] = collisions;
}

KERNEL void aos_particles(int n, OUT(double) x, OUT(double) v, IN(double) force, IN(double) mass,
                          double dt) {
  int i = ID(x);
  if (i >= n) return;
  for (int at = 3 * i; at < 3 * i + 3; at++) {
    v[at] += dt * force[at] / mass[i];
    x[at] += dt * v[at];
    if (x[at] < 0 || x[at] > 1) v[at] = -v[at];
  }
}
