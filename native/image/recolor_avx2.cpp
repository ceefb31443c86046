#include "image/recolor_avx2.h"

#ifdef __x86_64__
#include <immintrin.h>

#include "instruction_set.h"

namespace feedline::avx2 {
namespace {

constexpr char Z = -1;  // in a byte shuffle: write zero

// Eight pixels.
struct Rgb {
  __m256i red, green, blue;
};

AVX2 inline Rgb load(const uint8_t* pixels) {
  const auto* halves = reinterpret_cast<const __m128i_u*>(pixels);
  const __m256i bytes = _mm256_loadu2_m128i(reinterpret_cast<const __m128i_u*>(pixels + 8), halves);
  const __m256i red = _mm256_setr_epi8(0, Z, Z, Z, 3, Z, Z, Z, 6, Z, Z, Z, 9, Z, Z, Z,  //
                                       4, Z, Z, Z, 7, Z, Z, Z, 10, Z, Z, Z, 13, Z, Z, Z);
  return {_mm256_shuffle_epi8(bytes, red), _mm256_shuffle_epi8(bytes, _mm256_add_epi32(red, _mm256_set1_epi32(1))),
          _mm256_shuffle_epi8(bytes, _mm256_add_epi32(red, _mm256_set1_epi32(2)))};
}

// It clips to bytes, and writes four more past the pixels, which `Buffer::kSlack` allows.
AVX2 inline void store(const Rgb& rgb, uint8_t* out) {
  const __m256i planes =
      _mm256_packus_epi16(_mm256_packs_epi32(rgb.red, rgb.green), _mm256_packs_epi32(rgb.blue, rgb.blue));
  const __m128i order = _mm_setr_epi8(0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11, Z, Z, Z, Z);
  const __m256i pixels = _mm256_shuffle_epi8(planes, _mm256_broadcastsi128_si256(order));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm256_castsi256_si128(pixels));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(out + 12), _mm256_extracti128_si256(pixels, 1));
}

// As `gray_of`. Green's weight does not fit a signed word, so it is taken as two halves.
AVX2 inline __m256i gray(const Rgb& rgb) {
  const __m256i red = _mm256_madd_epi16(rgb.red, _mm256_set1_epi32(19595));
  const __m256i green = _mm256_madd_epi16(_mm256_add_epi32(rgb.green, rgb.green), _mm256_set1_epi32(38470 / 2));
  const __m256i blue = _mm256_madd_epi16(rgb.blue, _mm256_set1_epi32(7471));
  return _mm256_srli_epi32(
      _mm256_add_epi32(_mm256_add_epi32(red, green), _mm256_add_epi32(blue, _mm256_set1_epi32(0x8000))), 16);
}

AVX2 inline __m256i blend(__m256 from, __m256i to, float factor) {
  return _mm256_cvttps_epi32(from + factor * (_mm256_cvtepi32_ps(to) - from));
}

AVX2 inline __m256i channel_at(__m256 place, __m256i most, __m256 range) {
  place -= 6 * _mm256_floor_ps(place * (1.0f / 6));  // its rounding matters only where the drop is none either way
  const __m256 share = 2 - _mm256_andnot_ps(_mm256_set1_ps(-0.0f), place - 2);
  const __m256 drop = _mm256_min_ps(_mm256_max_ps(range * share + 0.5f, _mm256_setzero_ps()), range);
  return _mm256_sub_epi32(most, _mm256_cvttps_epi32(drop));
}

}  // namespace

AVX2 int64_t add_up_gray(const uint8_t* pixels, int64_t count, int64_t& sum) {
  __m256i sums = _mm256_setzero_si256();
  for (int64_t i = 0; i + 8 <= count; i += 8) sums += _mm256_sad_epu8(gray(load(pixels + 3 * i)), __m256i{});
  sum += sums[0] + sums[1] + sums[2] + sums[3];
  return count / 8 * 8;
}

AVX2 int64_t blend_bytes(const uint8_t* bytes, int64_t count, int from, float factor, uint8_t* out) {
  for (int64_t i = 0; i + 32 <= count; i += 32) {
    __m256i parts[4];
    for (int part = 0; part < 4; ++part) {
      const __m128i eight = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(bytes + i + 8 * part));
      parts[part] = blend(_mm256_set1_ps(from), _mm256_cvtepu8_epi32(eight), factor);
    }
    const __m256i mixed =
        _mm256_packus_epi16(_mm256_packs_epi32(parts[0], parts[1]), _mm256_packs_epi32(parts[2], parts[3]));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + i),
                        _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }
  return count / 32 * 32;
}

AVX2 int64_t saturate(const uint8_t* pixels, int64_t count, float factor, uint8_t* out) {
  for (int64_t i = 0; i + 8 <= count; i += 8) {
    const Rgb rgb = load(pixels + 3 * i);
    const __m256 from = _mm256_cvtepi32_ps(gray(rgb));
    store({blend(from, rgb.red, factor), blend(from, rgb.green, factor), blend(from, rgb.blue, factor)}, out + 3 * i);
  }
  return count / 8 * 8;
}

// In two loops over a few pixels: one would be a chain of steps too long for the CPU to overlap.
AVX2 int64_t turn_hue(const uint8_t* pixels, int64_t count, float turns, uint8_t* out) {
  constexpr int64_t kGroups = 16;
  for (int64_t start = 0; start + 8 * kGroups <= count; start += 8 * kGroups) {
    __m256 sixths[kGroups], ranges[kGroups];
    __m256i mosts[kGroups];
    for (int64_t i = 0; i < kGroups; ++i) {
      const auto [red, green, blue] = load(pixels + 3 * (start + 8 * i));
      const __m256i most = mosts[i] = _mm256_max_epi32(red, _mm256_max_epi32(green, blue));
      const __m256i range = _mm256_sub_epi32(most, _mm256_min_epi32(red, _mm256_min_epi32(green, blue)));
      const __m256i of_green = _mm256_add_epi32(_mm256_slli_epi32(range, 1), _mm256_sub_epi32(blue, red));
      const __m256i of_blue = _mm256_add_epi32(_mm256_slli_epi32(range, 2), _mm256_sub_epi32(red, green));
      const __m256i scaled = _mm256_blendv_epi8(_mm256_blendv_epi8(of_blue, of_green, _mm256_cmpeq_epi32(most, green)),
                                                _mm256_sub_epi32(green, blue), _mm256_cmpeq_epi32(most, red));
      ranges[i] = _mm256_cvtepi32_ps(range);
      sixths[i] = _mm256_cvtepi32_ps(scaled) / _mm256_max_ps(ranges[i], _mm256_set1_ps(1)) + 6 * turns + 12;
    }
    for (int64_t i = 0; i < kGroups; ++i) {
      store({channel_at(sixths[i] + 5, mosts[i], ranges[i]), channel_at(sixths[i] + 3, mosts[i], ranges[i]),
             channel_at(sixths[i] + 1, mosts[i], ranges[i])},
            out + 3 * (start + 8 * i));
    }
  }
  return count / (8 * kGroups) * (8 * kGroups);
}

}  // namespace feedline::avx2

#else

namespace feedline::avx2 {
int64_t add_up_gray(const uint8_t*, int64_t, int64_t&) { return 0; }
int64_t blend_bytes(const uint8_t*, int64_t, int, float, uint8_t*) { return 0; }
int64_t saturate(const uint8_t*, int64_t, float, uint8_t*) { return 0; }
int64_t turn_hue(const uint8_t*, int64_t, float, uint8_t*) { return 0; }
}  // namespace feedline::avx2

#endif
