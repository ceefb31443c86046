// Splits values 64 bytes at a time and parses short ones in a register, so that their lengths cost no branches.
// kSlack bytes past the end of the text must be readable.
#pragma once

#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "ctf/number.h"

namespace feedline::ctf {

constexpr size_t kSlack = 80;

// Bit i is set if at[i] is c.
inline uint64_t places_of(char c, const char* at) {
  uint64_t mask = 0;
#ifdef __SSE2__
  for (int i = 0; i < 64; i += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(at + i));
    mask |= static_cast<uint64_t>(_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(c)))) << i;
  }
#else
  for (int i = 0; i < 64; ++i) mask |= static_cast<uint64_t>(at[i] == c) << i;
#endif
  return mask;
}

inline int count_bits(uint64_t bits) {  // the builtin is a library call where the instruction is not assumed
  bits -= bits >> 1 & 0x5555555555555555;
  bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
  return static_cast<int>(((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56);
}

// Calls `visit(number of the token, its start, its end)`, but not for a plain 0 if kSkipZeros. Gives their count.
template <bool kSkipZeros, typename Visit>
int64_t for_each_token(const char* at, const char* end, Visit visit) {
  int64_t count = 0;
  while (at < end) {
    uint64_t blanks = places_of(' ', at) | places_of('\t', at);
    if (end - at < 64) blanks |= ~uint64_t{0} << (end - at);
    if (!blanks) {
      const char* stop = std::find_if(at, end, is_blank);
      visit(count++, at, stop);
      at = stop;
      continue;
    }
    const int last_blank = 63 - __builtin_clzll(blanks);  // a token after it belongs to the next block
    const uint64_t starts = ~blanks & (blanks << 1 | 1) & ((uint64_t{1} << last_blank) - 1);
    for (uint64_t left = kSkipZeros ? starts & ~(places_of('0', at) & blanks >> 1) : starts; left; left &= left - 1) {
      const int start = __builtin_ctzll(left);
      visit(count + count_bits(starts & (left - 1) & ~left), at + start, at + start + __builtin_ctzll(blanks >> start));
    }
    count += count_bits(starts);
    at += last_blank + 1;
  }
  return count;
}

inline uint64_t eight_bytes(const char* at) {
  uint64_t word;
  std::memcpy(&word, at, sizeof word);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
  word = __builtin_bswap64(word);
#endif
  return word;
}

constexpr uint64_t kEachByte = 0x0101010101010101;

// The top bit of the first byte that is c; later bits mean nothing.
inline uint64_t first_byte(uint64_t word, char c) {
  word ^= kEachByte * c;
  return (word - kEachByte) & ~word & kEachByte * 0x80;
}

// The value of the first `count` bytes, 1 to 8, or -1 if they are not all digits.
inline int64_t digits_value(uint64_t word, int count) {
  word = (word ^ kEachByte * '0') << (64 - 8 * count);
  if (((word + kEachByte * 0x76) | word) & kEachByte * 0x80) return -1;
  word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
  word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
  return static_cast<int64_t>((word * 10000 + (word >> 32)) & 0xFFFFFFFF);
}

// Whether [at, end) is one number. The character at `end` must be no part of a number.
inline bool parse_token(const char* at, const char* end, float& value) {
  static constexpr float kDivisors[2][8] = {{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7},
                                            {-1, -1e1, -1e2, -1e3, -1e4, -1e5, -1e6, -1e7}};
  const bool negative = *at == '-';
  if (const ptrdiff_t size = end - at - negative; size >= 1 && size <= 8) {
    const uint64_t word = eight_bytes(at + negative);
    const uint64_t points = first_byte(word, '.') & ~uint64_t{0} >> (64 - 8 * size);
    if (!points) {
      if (const int64_t whole = digits_value(word, size); whole >= 0) {
        value = static_cast<float>(whole) * kDivisors[negative][0];
        return true;
      }
    } else if (size > 1) {
      // Seven digits and a power of ten up to 1e7 are exact floats, so the quotient is rounded correctly.
      const int point = __builtin_ctzll(points) / 8;
      const uint64_t before = (uint64_t{1} << 8 * point) - 1;
      if (const int64_t digits = digits_value((word & before) | (word >> 8 & ~before), size - 1); digits >= 0) {
        value = static_cast<float>(digits) / kDivisors[negative][size - 1 - point];
        return true;
      }
    }
  }
  return parse_number(at, end, value) == end;
}

}  // namespace feedline::ctf
