#ifdef __x86_64__
#include "ctf/short_numbers.h"

#include <immintrin.h>

#define INLINE_AVX2 [[gnu::always_inline]] AVX2 inline

namespace feedline::ctf {
namespace {

using Vector = __m256i;

constexpr int kBytesAtOnce = 1024, kMostLongOfEight = 4;

INLINE_AVX2 Vector each8(char value) { return _mm256_set1_epi8(value); }
INLINE_AVX2 Vector each64(uint64_t value) { return _mm256_set1_epi64x(value); }
INLINE_AVX2 Vector is_byte(Vector bytes, char value) { return _mm256_cmpeq_epi8(bytes, each8(value)); }
INLINE_AVX2 Vector is_zero64(Vector words) { return _mm256_cmpeq_epi64(words, Vector{}); }
INLINE_AVX2 Vector count_bytes(Vector set) { return _mm256_sad_epu8(set & each8(1), Vector{}); }
// In each word, the bytes before the first that is set; all, if none is.
INLINE_AVX2 Vector before_first(Vector set) { return _mm256_sub_epi64(set, each64(1)) & ~set; }

INLINE_AVX2 uint64_t places_in_64(const char* at, char one, char other) {
  uint64_t places = 0;
  for (int half = 0; half < 2; ++half) {
    const Vector bytes = _mm256_loadu_si256(reinterpret_cast<const Vector*>(at) + half);
    places |= uint64_t{static_cast<uint32_t>(_mm256_movemask_epi8(is_byte(bytes, one) | is_byte(bytes, other)))}
              << 32 * half;
  }
  return places;
}

// Where the tokens of a text start, some at a time.
template <bool kSkipZeros>
struct Starts {
  std::string_view text;
  size_t done = 0;
  uint64_t follows_blank = 1;
  uint32_t all = 0;  // tokens so far, with the zeros
  int count;
  uint32_t offsets[kBytesAtOnce / 2 + 8], numbers[kBytesAtOnce / 2 + 8];

  // Writes eight whether or not there are as many, which saves a branch that could not be foreseen.
  INLINE_AVX2 void note(uint64_t wanted, uint64_t starts) {
    int at = count;
    count += __builtin_popcountll(wanted);
    do {
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i, ++at, wanted &= wanted - 1) {
        const uint32_t place = _tzcnt_u64(wanted);
        offsets[at] = done + place;
        if (kSkipZeros) numbers[at] = all + __builtin_popcountll(_bzhi_u64(starts, place));
      }
    } while (wanted);
    all += __builtin_popcountll(starts);
  }

  INLINE_AVX2 bool find_more() {
    if (done >= text.size()) return false;
    count = 0;
    for (const size_t stop = std::min(done + kBytesAtOnce, text.size()); done < stop; done += 64) {
      const char* at = text.data() + done;
      const uint64_t blanks = places_in_64(at, ' ', '\t') | ~_bzhi_u64(-1, std::min<size_t>(text.size() - done, 64));
      const uint64_t starts = ~blanks & (blanks << 1 | follows_blank);
      note(kSkipZeros ? starts & ~(places_in_64(at, '0', '0') & blanks >> 1) : starts, starts);
      follows_blank = blanks >> 63;
    }
    for (int i = 0; count && i < 7; ++i) offsets[count + i] = offsets[0];
    return true;
  }
};

// Four numbers, one in each 64 bits of each member.
struct Four {
  Vector halves;    // the first and the last four digits, as 32-bit numbers
  Vector decimals;  // the digits after the point; 8 where there is none
  Vector negative, size, is_read;
};

// The 16 bytes at each offset become two words, so that a minus can be shifted out.
INLINE_AVX2 Four four_at(const char* text, const uint32_t* offsets, char ending, char other_ending) {
  const auto two_at = [&](int low, int high) AVX2 {
    return _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(text + offsets[high]),
                               reinterpret_cast<const __m128i*>(text + offsets[low]));
  };
  const Vector even = two_at(0, 4), odd = two_at(1, 5);
  const Vector first = _mm256_unpacklo_epi64(even, odd), second = _mm256_unpackhi_epi64(even, odd);
  const Vector negative = _mm256_cmpeq_epi64(first & each64(0xFF), each64('-')), sign_bits = negative & each64(8);
  const Vector word = _mm256_srlv_epi64(first, sign_bits) | (_mm256_slli_epi64(second, 56) & negative);
  const Vector ninth = _mm256_slli_epi64(_mm256_srlv_epi64(second, sign_bits), 56);

  const Vector endings = is_byte(word, ending) | is_byte(word, other_ending);
  const Vector is_too_long = is_zero64(endings | is_byte(ninth, ending) | is_byte(ninth, other_ending));
  const Vector size = count_bytes(before_first(endings));
  // Moved to the word's end, the digits have leading zeros. Those before a point then move on once more, over it.
  const Vector aligned = _mm256_sllv_epi64(word ^ each8('0'), _mm256_slli_epi64(_mm256_sub_epi64(each64(8), size), 3));
  const Vector points = is_byte(aligned, '.' ^ '0');
  const Vector up_to_point = (_mm256_slli_epi64(before_first(points), 8) | each64(0xFF)) & ~is_zero64(points);
  const Vector digits = _mm256_blendv_epi8(aligned, _mm256_slli_epi64(aligned, 8), up_to_point);
  const Vector has_no_digit = is_zero64(_mm256_add_epi64(size, ~is_zero64(points)));
  const Vector is_read = is_zero64(_mm256_subs_epu8(digits, each8(9)) | is_too_long | has_no_digit);

  const Vector pairs = _mm256_maddubs_epi16(digits, _mm256_set1_epi16(1 << 8 | 10));
  return {_mm256_madd_epi16(pairs, _mm256_set1_epi32(1 << 16 | 100)), count_bytes(~up_to_point), negative, size,
          is_read};
}

INLINE_AVX2 Vector narrow(Vector a, Vector b) {
  return _mm256_castps_si256(_mm256_shuffle_ps(_mm256_castsi256_ps(a), _mm256_castsi256_ps(b), 0x88));
}

// Eight numbers, one in each 32 bits of each member.
struct Eight {
  Vector digits, decimals, negative, size, is_read;

  INLINE_AVX2 Eight(const char* text, const uint32_t* offsets, char ending, char other_ending) {
    const Four a = four_at(text, offsets, ending, other_ending), b = four_at(text, offsets + 2, ending, other_ending);
    digits = _mm256_madd_epi16(_mm256_packus_epi32(a.halves, b.halves), _mm256_set1_epi32(1 << 16 | 10000));
    decimals = narrow(a.decimals, b.decimals), negative = narrow(a.negative, b.negative);
    size = narrow(a.size, b.size), is_read = narrow(a.is_read, b.is_read);
  }

  // Seven digits and a power of ten up to 1e7 are exact floats, so the quotient is rounded correctly.
  INLINE_AVX2 __m256 floats() const {
    const __m256 powers = _mm256_permutevar8x32_ps(_mm256_setr_ps(1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7), decimals);
    return _mm256_or_ps(_mm256_div_ps(_mm256_cvtepi32_ps(digits), powers),
                        _mm256_castsi256_ps(_mm256_slli_epi32(negative, 31)));
  }
};

INLINE_AVX2 uint32_t bits_of(Vector set) { return _mm256_movemask_ps(_mm256_castsi256_ps(set)); }

// Of the first `count` offsets. The few that are long, or at the end of a line, are parsed one by one.
INLINE_AVX2 bool parse_values(std::string_view text, const uint32_t* offsets, int count, float* out) {
  for (int first = 0; first < count; first += 8) {
    const Eight eight(text.data(), offsets + first, ' ', '\t');
    _mm256_storeu_ps(out + first, eight.floats());
    uint32_t unread = _bzhi_u32(~bits_of(eight.is_read), std::min(count - first, 8));
    if (__builtin_popcount(unread) > kMostLongOfEight) return false;
    for (; unread; unread &= unread - 1) {
      const int i = first + __builtin_ctz(unread);
      const char* start = text.data() + offsets[i];
      if (!parse_token(start, std::find_if(start, text.data() + text.size(), is_blank), out[i])) return false;
    }
  }
  return true;
}

}  // namespace

bool parse_short_dense(std::string_view text, int64_t dim, float* zeros) {
  Starts<true> starts;
  starts.text = text;
  while (starts.find_more()) {
    float values[std::size(starts.offsets)];
    if (starts.all > dim || !parse_values(text, starts.offsets, starts.count, values)) return false;
    for (int i = 0; i < starts.count; ++i) zeros[starts.numbers[i]] = values[i];
  }
  return starts.all == dim;
}

bool parse_short_sparse(std::string_view text, int64_t dim, Room& room) {
  Starts<false> starts;
  starts.text = text;
  while (starts.find_more()) {
    if (starts.all > room.pairs) return false;
    float values[std::size(starts.offsets)];
    int32_t indices[std::size(starts.offsets)];
    for (int first = 0; first < starts.count; first += 8) {
      const Eight eight(text.data(), starts.offsets + first, ':', ':');
      const Vector is_whole = _mm256_cmpeq_epi32(eight.decimals, _mm256_set1_epi32(8)) & ~eight.negative;
      if (bits_of(eight.is_read & is_whole & _mm256_cmpgt_epi32(_mm256_set1_epi32(dim), eight.digits)) != 0xFF)
        return false;
      _mm256_storeu_si256(reinterpret_cast<Vector*>(indices + first), eight.digits);
      Vector* const offsets = reinterpret_cast<Vector*>(starts.offsets + first);  // they move on to the values
      const Vector passed = _mm256_add_epi32(eight.size, _mm256_set1_epi32(1));
      _mm256_storeu_si256(offsets, _mm256_add_epi32(_mm256_loadu_si256(offsets), passed));
    }
    if (!parse_values(text, starts.offsets, starts.count, values)) return false;
    std::copy_n(values, starts.count, room.values + starts.all - starts.count);
    std::copy_n(indices, starts.count, room.indices + starts.all - starts.count);
  }
  room.values += starts.all, room.indices += starts.all, room.pairs -= starts.all;
  *room.row_sizes++ = starts.all;
  return true;
}

}  // namespace feedline::ctf
#endif
