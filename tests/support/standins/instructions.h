/* What translated PTX is written in. */
#include "machine.h"

typedef uint8_t u8, b8, pred;
typedef uint16_t u16, b16;
typedef uint32_t u32, b32;
typedef uint64_t u64, b64;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;
typedef __int128 s128;
typedef unsigned __int128 u128;

typedef union {
  u64 u64, b64; u32 u32, b32; u16 u16, b16; u8 u8, b8, pred;
  s64 s64; s32 s32; s16 s16; s8 s8;
  f64 f64; f32 f32; f16 f16;
} reg;

static inline f32 flush(f32 value) {
  return __builtin_fabsf(value) < 0x1p-126f ? __builtin_copysignf(0, value) : value;
}

static inline u64 reverse_bits(u64 value, int width) {
  u64 result = 0;
  for (int n = 0; n < width; n++) result |= (value >> n & 1) << (width - 1 - n);
  return result;
}

static inline u64 extract_bits(u64 value, u32 start, u32 length, int width, int is_signed) {
  u64 result = 0, last = start + length - 1 < width ? start + length - 1 : width - 1;
  u64 sign = is_signed && length && value >> last & 1;
  for (u32 n = 0; n < width; n++)
    result |= (n < length && start + n < width ? value >> (start + n) & 1 : sign) << n;
  return result;
}

static inline u64 insert_bits(u64 part, u64 whole, u32 start, u32 length, int width) {
  for (u32 n = 0; n < length && start + n < width; n++)
    whole = (whole & ~(1ull << (start + n))) | (part >> n & 1) << (start + n);
  return whole;
}

static inline u32 permute(u32 low, u32 high, u32 picks) {
  u32 result = 0;
  for (int n = 0; n < 4; n++, picks >>= 4) {
    u8 byte = ((u64)high << 32 | low) >> 8 * (picks & 7);
    result |= (u32)(picks & 8 ? (byte & 0x80 ? 0xFF : 0) : byte) << 8 * n;
  }
  return result;
}
