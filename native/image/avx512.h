// Names for what the AVX-512 kernels all do. A quarter is 128 bits, within which most shuffles stay.
#pragma once

// GCC 12 takes the intrinsics' own undefined vectors for mistakes.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include <array>
#include <cstddef>
#include <cstdint>

#include "instruction_set.h"

#define INLINE_AVX512 [[gnu::always_inline]] AVX512 inline

namespace feedline::avx512 {

using Vector = __m512i;

INLINE_AVX512 Vector load(const void* at) { return _mm512_loadu_si512(at); }
INLINE_AVX512 void store(void* at, Vector vector) { _mm512_storeu_si512(at, vector); }
INLINE_AVX512 Vector each16(int value) { return _mm512_set1_epi16(static_cast<int16_t>(value)); }
INLINE_AVX512 Vector each32(int value) { return _mm512_set1_epi32(value); }
INLINE_AVX512 Vector in_each_quarter(__m128i quarter) { return _mm512_broadcast_i32x4(quarter); }
INLINE_AVX512 Vector select_bits(Vector mask, Vector where_set, Vector elsewhere) {
  return _mm512_ternarylogic_epi32(mask, where_set, elsewhere, 0xCA);
}

// For a permutation of two vectors of 32-bit numbers into one of their lower halves.
constexpr auto kEvenWords = [] {
  std::array<uint16_t, 32> indices{};
  for (int i = 0; i < 32; ++i) indices[i] = 2 * i;
  return indices;
}();

// Each quarter of the four vectors is a 4x4 matrix of 32-bit items.
INLINE_AVX512 void transpose_in_quarters(Vector (&rows)[4]) {
  const Vector a = _mm512_unpacklo_epi32(rows[0], rows[1]), b = _mm512_unpackhi_epi32(rows[0], rows[1]);
  const Vector c = _mm512_unpacklo_epi32(rows[2], rows[3]), d = _mm512_unpackhi_epi32(rows[2], rows[3]);
  rows[0] = _mm512_unpacklo_epi64(a, c), rows[1] = _mm512_unpackhi_epi64(a, c);
  rows[2] = _mm512_unpacklo_epi64(b, d), rows[3] = _mm512_unpackhi_epi64(b, d);
}

// `stride` is in bytes.
INLINE_AVX512 void store_quarters(Vector vector, void* first, ptrdiff_t stride) {
  const auto at = [&](int quarter) { return reinterpret_cast<__m128i*>(static_cast<char*>(first) + quarter * stride); };
  _mm_storeu_si128(at(0), _mm512_castsi512_si128(vector));
  _mm_storeu_si128(at(1), _mm512_extracti32x4_epi32(vector, 1));
  _mm_storeu_si128(at(2), _mm512_extracti32x4_epi32(vector, 2));
  _mm_storeu_si128(at(3), _mm512_extracti32x4_epi32(vector, 3));
}

}  // namespace feedline::avx512
