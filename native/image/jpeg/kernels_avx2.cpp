#include "image/jpeg/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

namespace feedline::jpeg {
namespace {

using Vector = __m256i;

AVX2 Vector load(const void* at) { return _mm256_loadu_si256(static_cast<const Vector*>(at)); }
AVX2 Vector products(Vector pairs, int first, int second) {
  return _mm256_madd_epi16(pairs, _mm256_set1_epi32(static_cast<uint32_t>(second) << 16 | (first & 0xFFFF)));
}

// Transforms eight lines at once. `pairs[n]` has their nth pair of frequencies, and `out[n]` gets their nth output.
template <int kSide, int kShift>
[[gnu::always_inline]] AVX2 inline void transform(const Vector (&pairs)[4], Vector (&out)[8]) {
#pragma GCC unroll 4
  for (int output = 0; output < kSide / 2; ++output) {
    const auto& weights = Dct<kSide>::kWeights[output];
    // Outputs n and side/2 - 1 - n have the same even terms but for one sign, so the compiler computes those once.
    const auto& shared = Dct<kSide>::kWeights[std::min(output, kSide / 2 - 1 - output)];
    Vector even =
        kSide == 2 ? _mm256_slli_epi32(products(pairs[0], 1, 0), 15) : products(pairs[0], shared[0], shared[4]);
    even = _mm256_add_epi32(even, _mm256_set1_epi32(1 << (kShift - 1)));
    if (kSide > 2) {
      const Vector term = products(pairs[1], shared[2], shared[6]);
      even = &weights == &shared ? _mm256_add_epi32(even, term) : _mm256_sub_epi32(even, term);
    }
    const Vector odd =
        _mm256_add_epi32(products(pairs[2], weights[1], weights[3]), products(pairs[3], weights[5], weights[7]));
    out[output] = _mm256_srai_epi32(_mm256_add_epi32(even, odd), kShift);
    out[kSide - 1 - output] = _mm256_srai_epi32(_mm256_sub_epi32(even, odd), kShift);
  }
}

// A row's columns are in the order of the pairs, so as 16 bits it is four pairs. Those are transposed.
template <int kSide>
[[gnu::always_inline]] AVX2 inline void pair_up(const Vector (&rows)[8], Vector (&pairs)[4]) {
  Vector first[2], second[2];  // of four rows each: the pairs 0 and 2, and 1 and 3
  for (int half = 0; half < 2; ++half) {
    const __m256 a = _mm256_castsi256_ps(_mm256_packs_epi32(rows[4 * half % kSide], rows[(4 * half + 1) % kSide]));
    const __m256 b =
        _mm256_castsi256_ps(_mm256_packs_epi32(rows[(4 * half + 2) % kSide], rows[(4 * half + 3) % kSide]));
    first[half] = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88));
    second[half] = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0xDD));
  }
  pairs[0] = _mm256_permute2x128_si256(first[0], first[1], 0x20);
  pairs[1] = _mm256_permute2x128_si256(second[0], second[1], 0x20);
  pairs[2] = _mm256_permute2x128_si256(first[0], first[1], 0x31);
  pairs[3] = _mm256_permute2x128_si256(second[0], second[1], 0x31);
}

// Four columns as bytes: each 32 bits are a row of them.
[[gnu::always_inline]] AVX2 inline Vector rows_of(Vector a, Vector b, Vector c, Vector d) {
  const Vector by_row =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
  const Vector bytes = _mm256_packs_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
  return _mm256_shuffle_epi8(_mm256_xor_si256(bytes, _mm256_set1_epi8(-128)), by_row);
}

[[gnu::always_inline]] AVX2 inline void store_two_rows(__m128i rows, uint8_t* out, ptrdiff_t stride) {
  _mm_storel_epi64(reinterpret_cast<__m128i*>(out), rows);
  _mm_storeh_pi(reinterpret_cast<__m64*>(out + stride), _mm_castsi128_ps(rows));
}

template <int kSide>
[[gnu::always_inline]] AVX2 inline void store(const Vector (&columns)[8], uint8_t* out, ptrdiff_t stride) {
  const Vector left = rows_of(columns[0], columns[1], columns[2 % kSide], columns[3 % kSide]);
  if constexpr (kSide == 8) {
    const Vector right = rows_of(columns[4], columns[5], columns[6], columns[7]);
    const Vector upper = _mm256_unpacklo_epi32(left, right), lower = _mm256_unpackhi_epi32(left, right);
    store_two_rows(_mm256_castsi256_si128(upper), out, stride);
    store_two_rows(_mm256_castsi256_si128(lower), out + 2 * stride, stride);
    store_two_rows(_mm256_extracti128_si256(upper, 1), out + 4 * stride, stride);
    store_two_rows(_mm256_extracti128_si256(lower, 1), out + 6 * stride, stride);
  } else {
    uint32_t rows[4];
    _mm_storeu_si128(reinterpret_cast<__m128i*>(rows), _mm256_castsi256_si128(left));
    for (int y = 0; y < kSide; ++y) std::memcpy(out + y * stride, &rows[y], kSide);
  }
}

template <int kSide>
AVX2 void inverse_dct_of(Blocks blocks, const Block& quantization, Squares out) {
  for (; blocks.count; --blocks.count, blocks.first += blocks.step, out.first += out.step) {
    Vector pairs[4], lines[8];
    for (int i = 0; i < 4; ++i)
      pairs[i] = _mm256_mullo_epi16(load(blocks.first->at + 16 * i), load(quantization.at + 16 * i));
    transform<kSide, Dct<kSide>::kColumnShift>(pairs, lines);
    pair_up<kSide>(lines, pairs);
    transform<kSide, Dct<kSide>::kRowShift>(pairs, lines);
    store<kSide>(lines, out.first, out.stride);
  }
}

void inverse_dct(int side, Blocks blocks, const Block& quantization, Squares out) {
  if (side == 1) return kPortableKernels.inverse_dct(side, blocks, quantization, out);
  (side == 8 ? inverse_dct_of<8> : side == 4 ? inverse_dct_of<4> : inverse_dct_of<2>)(blocks, quantization, out);
}

// One instruction weighs and adds each pair of neighbouring bytes, so every second sample is done without a shuffle.
// Gives the two outputs of each as 16 bits.
[[gnu::always_inline]] AVX2 inline Vector upsample_every_second(const uint8_t* near, const uint8_t* far,
                                                                Rounding rounding) {
  const auto sixteenths = [&](int offset, int weights, uint16_t added) AVX2 {
    const Vector most = _mm256_maddubs_epi16(load(near + offset), _mm256_set1_epi16(3 * weights));
    const Vector rest = _mm256_maddubs_epi16(load(far + offset), _mm256_set1_epi16(weights));
    return _mm256_add_epi16(_mm256_add_epi16(most, rest), _mm256_set1_epi16(added));
  };
  const Vector left = _mm256_srli_epi16(sixteenths(-1, 0x0301, rounding.left), 4);
  return left | (_mm256_slli_epi16(sixteenths(0, 0x0103, rounding.right), 4) & _mm256_set1_epi16(~0xFF));
}

AVX2 void upsample(const uint8_t* near, const uint8_t* far, int64_t count, Rounding rounding, uint8_t* out) {
  for (int64_t x = 0; x < count; x += 32) {
    const Vector even = upsample_every_second(near + x, far + x, rounding);
    const Vector odd = upsample_every_second(near + x + 1, far + x + 1, rounding);
    __m128i* const runs = reinterpret_cast<__m128i*>(out + 2 * x);
    _mm256_storeu2_m128i(runs + 2, runs, _mm256_unpacklo_epi16(even, odd));
    _mm256_storeu2_m128i(runs + 3, runs + 1, _mm256_unpackhi_epi16(even, odd));
  }
}

// The factors do not fit 16 bits, so their whole parts are added separately. For every chroma value, the rest of red's
// and blue's factors gives the same result when it is rounded to 15 bits.
constexpr int kRedRest = 13173, kBlueRest = -7471;
static_assert([] {
  for (int value = -128; value < 128; ++value) {
    if ((kRedOfCr * value + 32768) >> 16 != value + ((kRedRest * value + 16384) >> 15)) return false;
    if ((kBlueOfCb * value + 32768) >> 16 != 2 * value + ((kBlueRest * value + 16384) >> 15)) return false;
  }
  return true;
}());

struct Colours {
  Vector red, green, blue;
};

AVX2 Vector green_rest(Vector pairs) {
  return _mm256_srai_epi32(_mm256_add_epi32(products(pairs, kGreenOfCb, kGreenOfCr + 65536), _mm256_set1_epi32(32768)),
                           16);
}

// Of 16-bit samples.
[[gnu::always_inline]] AVX2 inline Colours colours_of(Vector luma, Vector cb, Vector cr) {
  cb = _mm256_sub_epi16(cb, _mm256_set1_epi16(128));
  cr = _mm256_sub_epi16(cr, _mm256_set1_epi16(128));
  const Vector red = _mm256_mulhrs_epi16(cr, _mm256_set1_epi16(kRedRest));
  const Vector blue = _mm256_mulhrs_epi16(cb, _mm256_set1_epi16(kBlueRest));
  const Vector green =
      _mm256_packs_epi32(green_rest(_mm256_unpacklo_epi16(cb, cr)), green_rest(_mm256_unpackhi_epi16(cb, cr)));
  return {_mm256_add_epi16(_mm256_add_epi16(luma, cr), red), _mm256_add_epi16(_mm256_sub_epi16(luma, cr), green),
          _mm256_add_epi16(_mm256_add_epi16(luma, cb), _mm256_add_epi16(cb, blue))};
}

// Sixteen pixels fill three runs of 16 bytes. As 3 and 16 have no common factor, a channel's bytes all have different
// places within their runs. So one shuffle puts them all in place, and each run picks its bytes from the three
// channels.
struct Interleaving {
  uint8_t pixel[3][32];  // by channel and place
  uint8_t third[3][32];  // set at the places that leave that remainder
};
constexpr auto kInterleaving = [] {
  Interleaving made{};
  for (int byte = 0; byte < 48; ++byte) {
    for (int place = byte % 16; place < 32; place += 16) {
      made.pixel[byte % 3][place] = byte / 3;
      made.third[byte % 16 % 3][place] = 0xFF;
    }
  }
  return made;
}();

AVX2 void to_rgb(const uint8_t* luma, const uint8_t* cb, const uint8_t* cr, int64_t count, uint8_t* out) {
  const Vector zero = _mm256_setzero_si256();
  for (int64_t x = 0; x < count; x += 32, out += 96) {
    const Vector y = load(luma + x), b = load(cb + x), r = load(cr + x);
    const Colours low =
        colours_of(_mm256_unpacklo_epi8(y, zero), _mm256_unpacklo_epi8(b, zero), _mm256_unpacklo_epi8(r, zero));
    const Colours high =
        colours_of(_mm256_unpackhi_epi8(y, zero), _mm256_unpackhi_epi8(b, zero), _mm256_unpackhi_epi8(r, zero));
    const Vector placed[3] = {
        _mm256_shuffle_epi8(_mm256_packus_epi16(low.red, high.red), load(kInterleaving.pixel[0])),
        _mm256_shuffle_epi8(_mm256_packus_epi16(low.green, high.green), load(kInterleaving.pixel[1])),
        _mm256_shuffle_epi8(_mm256_packus_epi16(low.blue, high.blue), load(kInterleaving.pixel[2]))};
    for (int run = 0; run < 3; ++run) {
      Vector bytes = _mm256_blendv_epi8(placed[run], placed[(run + 1) % 3], load(kInterleaving.third[1]));
      bytes = _mm256_blendv_epi8(bytes, placed[(run + 2) % 3], load(kInterleaving.third[2]));
      _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(out) + 3 + run, reinterpret_cast<__m128i*>(out) + run, bytes);
    }
  }
}

const Kernels kAvx2Kernels{inverse_dct, upsample, to_rgb};

}  // namespace

const Kernels& kernels_for(InstructionSet set) {
  return set >= InstructionSet::kAvx2 ? kAvx2Kernels : kPortableKernels;
}

}  // namespace feedline::jpeg

#else

const feedline::jpeg::Kernels& feedline::jpeg::kernels_for(InstructionSet) { return kPortableKernels; }

#endif
