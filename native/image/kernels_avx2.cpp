#include "image/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#include <algorithm>
#include <cstring>

namespace feedline {
namespace {

constexpr char Z = -1;  // in a byte shuffle: write zero

int32_t load32(const void* at) {
  int32_t value;
  std::memcpy(&value, at, sizeof value);
  return value;
}
AVX2 __m128i load128(const void* at) { return _mm_loadu_si128(static_cast<const __m128i*>(at)); }
AVX2 __m256i load256(const void* at) { return _mm256_loadu_si256(static_cast<const __m256i*>(at)); }
AVX2 __m256i load_lanes(const void* low, const void* high) { return _mm256_set_m128i(load128(high), load128(low)); }
AVX2 __m256i add_products(__m256i sums, __m256i pairs, __m256i weights) {
  return _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, weights));
}
AVX2 __m256i to_words(__m256i low, __m256i high) {
  return _mm256_packs_epi32(_mm256_srai_epi32(low, Filter::kPrecision), _mm256_srai_epi32(high, Filter::kPrecision));
}

// Zero for kPairs, the number of pairs of taps, stands for any number.
template <uint32_t kPairs>
AVX2 void blend_rows(const View& source, const Filter& filter, int64_t output, uint8_t* __restrict out) {
  const int64_t bytes = source.size.width * source.channels;
  const uint32_t taps = filter.taps[output], pairs = kPairs ? kPairs : (taps + 1) / 2;
  const uint8_t* top = source.row(filter.first[output]);
  const ptrdiff_t stride = source.stride;
  const int16_t* __restrict weights = &filter.weights[filter.at(output, 0)];
  const size_t group_stride = filter.padded_outputs * Filter::kGroup;
  const __m256i zero = _mm256_setzero_si256();
  for (int64_t next = 0; next < bytes; next += 32) {
    const int64_t x = std::min(next, bytes - 32);  // the last block overlaps, so as not to read past the row
    __m256i a = _mm256_set1_epi32(Filter::kHalf), b = a, c = a, d = a;
    for (uint32_t tap = 0; tap < 2 * pairs; tap += 2) {
      const uint8_t* row = top + static_cast<ptrdiff_t>(tap) * stride + x;
      const __m256i upper = load256(row), lower = load256(tap + 1 < taps ? row + stride : row);
      const __m256i pair =
          _mm256_set1_epi32(load32(weights + tap / Filter::kGroup * group_stride + tap % Filter::kGroup));
      const __m256i low = _mm256_unpacklo_epi8(upper, lower), high = _mm256_unpackhi_epi8(upper, lower);
      a = add_products(a, _mm256_unpacklo_epi8(low, zero), pair);
      b = add_products(b, _mm256_unpackhi_epi8(low, zero), pair);
      c = add_products(c, _mm256_unpacklo_epi8(high, zero), pair);
      d = add_products(d, _mm256_unpackhi_epi8(high, zero), pair);
    }
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + x), _mm256_packus_epi16(to_words(a, b), to_words(c, d)));
  }
}

void resample_down(const View& source, const Filter& filter, int64_t output, uint8_t* out) {
  if (source.size.width * source.channels < 32) return kPortableKernels.resample_down(source, filter, output, out);
  const int32_t taps = filter.taps[output];
  (taps <= 2 ? blend_rows<1> : taps <= 4 ? blend_rows<2> : blend_rows<0>)(source, filter, output, out);
}

// Four outputs at a time: 0 and 1 in the low lane, 2 and 3 in the high one.
template <int64_t kGroups>
AVX2 void resample_across_rgb(const uint8_t* row, const Filter& filter, uint8_t* out) {
  const __m256i taps01 = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, Z, 3, Z, 1, Z, 4, Z, 2, Z, 5, Z, Z, Z, Z, Z));
  const __m256i taps23 = _mm256_broadcastsi128_si256(_mm_setr_epi8(6, Z, 9, Z, 7, Z, 10, Z, 8, Z, 11, Z, Z, Z, Z, Z));
  const __m256i pack = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 4, 5, 6, Z, Z, Z, Z, Z, Z, Z, Z, Z, Z));
  const int64_t outputs = filter.padded_outputs, groups = kGroups ? kGroups : filter.groups;
  const int32_t* first = filter.first.data();
  const int16_t* all_weights = filter.weights.data();
  for (int64_t output = 0; output < outputs; output += 4, out += 12) {
    const ptrdiff_t at[4] = {first[output], first[output + 1], first[output + 2], first[output + 3]};
    __m256i even = _mm256_set1_epi32(Filter::kHalf), odd = even;
    const uint8_t* base = row;
    for (int64_t group = 0; group < groups; ++group, base += 3 * Filter::kGroup) {
      const __m256i weights = load256(all_weights + (group * outputs + output) * Filter::kGroup);
      const __m256i for_even = load_lanes(base + 3 * at[0], base + 3 * at[2]);
      const __m256i for_odd = load_lanes(base + 3 * at[1], base + 3 * at[3]);
      even = add_products(even, _mm256_shuffle_epi8(for_even, taps01), _mm256_shuffle_epi32(weights, 0x00));
      even = add_products(even, _mm256_shuffle_epi8(for_even, taps23), _mm256_shuffle_epi32(weights, 0x55));
      odd = add_products(odd, _mm256_shuffle_epi8(for_odd, taps01), _mm256_shuffle_epi32(weights, 0xAA));
      odd = add_products(odd, _mm256_shuffle_epi8(for_odd, taps23), _mm256_shuffle_epi32(weights, 0xFF));
    }
    const __m256i words = to_words(even, odd), pixels = _mm256_shuffle_epi8(_mm256_packus_epi16(words, words), pack);
    _mm_storel_epi64(reinterpret_cast<__m128i*>(out), _mm256_castsi256_si128(pixels));
    _mm_storel_epi64(reinterpret_cast<__m128i*>(out + 6), _mm256_extracti128_si256(pixels, 1));
  }
}

// Thirty-two bytes at a time, with no lane left idle. The second pair of taps is two pixels further on.
template <int kPairs>
AVX2 void resample_across_stretches(const uint8_t* row, const Filter& filter, uint8_t* out) {
  const __m256i in_order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  for (auto next = filter.rgb.begin(), end = filter.rgb.end(); next != end; out += 32) {
    __m256i sums[4];
    for (__m256i& sum : sums) {
      const Filter::Stretches& both = *next++;
      const uint8_t *low = row + both.starts[0], *high = row + both.starts[1];
      sum = _mm256_set1_epi32(Filter::kHalf);
      for (int pair = 0; pair < kPairs; ++pair) {
        const __m256i taps = _mm256_shuffle_epi8(load_lanes(low + 6 * pair, high + 6 * pair), load256(both.places));
        sum = add_products(sum, taps, load256(both.weights[pair]));
      }
    }
    const __m256i bytes = _mm256_packus_epi16(to_words(sums[0], sums[1]), to_words(sums[2], sums[3]));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), _mm256_permutevar8x32_epi32(bytes, in_order));
  }
}

AVX2 void resample_across_gray(const uint8_t* row, const Filter& filter, uint8_t* out) {
  for (int64_t output = 0; output < filter.padded_outputs; output += 4, out += 4) {
    const int32_t* at = &filter.first[output];
    __m256i halves = _mm256_set1_epi32(Filter::kHalf / 2);
    for (int64_t tap = 0; tap < filter.groups * Filter::kGroup; tap += Filter::kGroup) {
      const uint8_t* base = row + tap;
      const __m128i pixels =
          _mm_setr_epi32(load32(base + at[0]), load32(base + at[1]), load32(base + at[2]), load32(base + at[3]));
      halves = add_products(halves, _mm256_cvtepu8_epi16(pixels), load256(&filter.weights[filter.at(output, tap)]));
    }
    const __m128i sums = _mm_hadd_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    const __m128i words = _mm_packs_epi32(_mm_srai_epi32(sums, Filter::kPrecision), sums);
    const int32_t bytes = _mm_cvtsi128_si32(_mm_packus_epi16(words, words));
    std::memcpy(out, &bytes, sizeof bytes);
  }
}

void resample_across(const uint8_t* row, int channels, const Filter& filter, uint8_t* out) {
  if (!filter.rgb.empty())
    return (filter.most_taps <= 2 ? resample_across_stretches<1> : resample_across_stretches<2>)(row, filter, out);
  if (channels == 3) return (filter.groups == 1 ? resample_across_rgb<1> : resample_across_rgb<0>)(row, filter, out);
  if (channels == 1) return resample_across_gray(row, filter, out);
  kPortableKernels.resample_across(row, channels, filter, out);
}

// Five pixels at a time. The sixteenth byte of each store is rewritten by the next one, or by the tail.
AVX2 void mirror(const uint8_t* row, int64_t width, int channels, uint8_t* out) {
  const __m128i reverse = _mm_setr_epi8(13, 14, 15, 10, 11, 12, 7, 8, 9, 4, 5, 6, 1, 2, 3, Z);
  for (; channels == 3 && width > 5; width -= 5, out += 15) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm_shuffle_epi8(load128(row + 3 * width - 16), reverse));
  }
  kPortableKernels.mirror(row, width, channels, out);
}

AVX2 void normalize(const uint8_t* row, int64_t width, int channels, const Normalization& how, ptrdiff_t plane,
                    void* out) {
  if (channels != 3 || !how.planar || how.item_bytes != 4 || width < 8) {
    return kPortableKernels.normalize(row, width, channels, how, plane, out);
  }
  // The lanes hold bytes 0 to 15 and 8 to 23 of eight pixels.
  const __m256i red = _mm256_setr_epi8(0, Z, Z, Z, 3, Z, Z, Z, 6, Z, Z, Z, 9, Z, Z, Z,  //
                                       4, Z, Z, Z, 7, Z, Z, Z, 10, Z, Z, Z, 13, Z, Z, Z);
  const bool streamed = how.streamed && (reinterpret_cast<uintptr_t>(out) | 4 * width) % 64 == 0;
  for (int channel = 0; channel < 3; ++channel) {
    const __m256i pick = _mm256_add_epi32(red, _mm256_set1_epi32(channel));
    const __m256 scale = _mm256_set1_ps(how.scale[channel]), shift = _mm256_set1_ps(how.shift[channel]);
    float* items = static_cast<float*>(out) + channel * plane;
    for (int64_t next = 0; next < width; next += 8) {
      const int64_t x = std::min(next, width - 8);
      const __m256 values = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(load_lanes(row + 3 * x, row + 3 * x + 8), pick));
      const __m256 result = _mm256_add_ps(_mm256_mul_ps(values, scale), shift);
      streamed ? _mm256_stream_ps(items + x, result) : _mm256_storeu_ps(items + x, result);
    }
  }
}

const Kernels kAvx2Kernels{resample_down, resample_across, mirror, normalize, [] { _mm_sfence(); }};

}  // namespace

const Kernels& kernels_for(InstructionSet set) {
  return set >= InstructionSet::kAvx2 ? kAvx2Kernels : kPortableKernels;
}

}  // namespace feedline

#else

const feedline::Kernels& feedline::kernels_for(InstructionSet) { return kPortableKernels; }

#endif
