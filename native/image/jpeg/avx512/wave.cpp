#ifdef __x86_64__
#include "image/jpeg/avx512/wave.h"

#include "image/avx512.h"

namespace feedline::jpeg {
namespace {

using namespace avx512;

constexpr int kMostLeftShort = 6;  // to finish that many serially costs about as much as more rounds

// The next 64 bits of each stream, inverted, so that a word's leading ones can be counted as zeros.
struct Window {
  Vector words[4];

  // By 16 bits at most. A shift by 16 gives zero, so both ends of that range work.
  INLINE_AVX512 void shift(Vector bits, int words_wanted) {
    const Vector rest = _mm512_sub_epi16(each16(16), bits);
    UNROLLED for (int i = 0; i < std::min(words_wanted, 4); ++i) {
      words[i] = _mm512_sllv_epi16(words[i], bits);
      if (i < 3) words[i] |= _mm512_srlv_epi16(words[i + 1], rest);
    }
  }
};

// From the bytes at those bits. It takes single loads, since a gather is several times slower on many CPUs.
INLINE_AVX512 Window window_at(const uint8_t* data, const uint32_t* bits) {
  const Vector by_word = in_each_quarter(_mm_setr_epi8(1, 0, 9, 8, 3, 2, 11, 10, 5, 4, 13, 12, 7, 6, 15, 14));
  Vector pairs[4];  // in each quarter, the words of two streams in turn
  UNROLLED for (int pair = 0; pair < 4; ++pair) {
    __m256i halves[2];
    UNROLLED for (int half = 0; half < 2; ++half) {
      const auto bytes_of = [&](int stream) AVX512 {
        int64_t bytes;
        std::memcpy(&bytes, data + bits[16 * half + 2 * pair + stream] / 8, sizeof bytes);
        return _mm256_set1_epi64x(bytes);
      };
      halves[half] = _mm256_blend_epi32(_mm256_blend_epi32(bytes_of(0), bytes_of(1), 0x0C),
                                        _mm256_blend_epi32(bytes_of(8), bytes_of(9), 0xC0), 0xF0);
    }
    pairs[pair] = ~_mm512_shuffle_epi8(_mm512_inserti64x4(_mm512_castsi256_si512(halves[0]), halves[1], 1), by_word);
  }
  transpose_in_quarters(pairs);
  return {{pairs[0], pairs[1], pairs[2], pairs[3]}};
}

// Counts leading zeros by looking up both halves of the first byte. Where its top bit is set, the second lookup gives
// zero, and the first decides.
INLINE_AVX512 Vector index_of(Vector inverted) {
  constexpr auto s = ShortWords::shift_for;
  const Vector by_upper = in_each_quarter(
      _mm_setr_epi8(0, s(3), s(2), s(2), s(1), s(1), s(1), s(1), s(0), s(0), s(0), s(0), s(0), s(0), s(0), s(0)));
  const Vector by_lower = in_each_quarter(
      _mm_setr_epi8(0, s(7), s(6), s(6), s(5), s(5), s(5), s(5), s(4), s(4), s(4), s(4), s(4), s(4), s(4), s(4)));
  const Vector shift = _mm512_max_epu16(_mm512_shuffle_epi8(by_upper, _mm512_srli_epi16(inverted, 12)),
                                        _mm512_shuffle_epi8(by_lower, _mm512_srli_epi16(inverted, 8)));
  return _mm512_add_epi16(_mm512_srlv_epi16(inverted, shift), _mm512_slli_epi16(shift, 3));
}

INLINE_AVX512 Vector entry_in(const uint16_t* table, Vector index) {
  return _mm512_permutex2var_epi16(load(table), index, load(table + 32));
}

// A value whose first bit is zero is negative, and its inverted bits are its size; so the larger of the two readings
// has the right size, and tells the sign.
INLINE_AVX512 Vector value_of(Vector inverted, Vector bits, Vector size) {
  const Vector above = _mm512_sllv_epi16(each16(-1), size);
  const Vector symbol = _mm512_srlv_epi16(inverted, _mm512_sub_epi16(each16(16), bits));
  const Vector positive = ~(symbol | above), negative = symbol & ~above;
  return _mm512_mask_sub_epi16(positive, _mm512_cmpgt_epu16_mask(negative, positive), Vector{}, negative);
}

// All streams, within a round.
struct Streams {
  Window window;
  Vector used;                  // bits, from the byte at which the window started
  Vector passed, left, phases;  // `left` counts the coefficients that the block still has
  __mmask32 at_dc, busy;

  INLINE_AVX512 Vector look_up(const ShortWords& words) const {
    const Vector index = index_of(window.words[0]);
    const Vector ac =
        _mm512_mask_blend_epi16(_mm512_test_epi16_mask(phases, each16(Place::kInChroma)),
                                entry_in(words.table(false, false), index), entry_in(words.table(true, false), index));
    const Vector dc_index = select_bits(each16(Place::kInChroma), phases, _mm512_srli_epi16(index, 1));
    return _mm512_mask_blend_epi16(at_dc, ac, entry_in(words.table(false, true), dc_index));
  }

  // The window moves on whether or not the step is taken, so the next lookup need not wait for these checks.
  INLINE_AVX512 void step(const ShortWords& words, Vector next_phases, int steps_after, Vector& after, Vector& value) {
    const Vector entry = look_up(words), first = window.words[0];
    const Vector bits = entry & each16(ShortWords::kBitsMask), needed = _mm512_add_epi16(used, bits);
    const Vector advance = _mm512_srai_epi16(entry, ShortWords::kAdvanceShift);
    window.shift(bits, steps_after);

    busy = _mm512_mask_cmpgt_epu16_mask(busy, first, each16(0xFF));  // at most seven leading ones
    busy = _mm512_mask_cmple_epu16_mask(busy, needed, each16(62));   // a missing entry asks for 63
    busy = _mm512_mask_cmple_epi16_mask(busy, advance, left);        // else it is damage
    used = _mm512_mask_mov_epi16(used, busy, needed);
    value = value_of(first, bits, _mm512_maskz_srli_epi16(busy, entry, ShortWords::kSizeShift) & each16(15));

    const Vector coefficients = _mm512_mask_min_epu16(left, busy, advance, left);
    after = _mm512_add_epi16(passed, coefficients);
    passed = _mm512_mask_mov_epi16(passed, busy, after);
    at_dc = _mm512_mask_cmpge_epu16_mask(busy, advance, left);
    left = _mm512_mask_mov_epi16(_mm512_mask_sub_epi16(left, busy, left, coefficients), at_dc, each16(64));
    phases = _mm512_mask_mov_epi16(phases, at_dc, _mm512_shuffle_epi8(next_phases, phases));
  }
};

}  // namespace

// Gives the streams that have stopped though they had bits left.
inline uint32_t Wave::run_round(int round) {
  const Places& before = places_[round];
  const Vector bits[2] = {load(before.bits), load(before.bits + 16)};
  const Vector next_phases = in_each_quarter(_mm_loadu_si128(reinterpret_cast<const __m128i*>(reader_->next_phases)));
  Streams streams;
  streams.used = _mm512_permutex2var_epi16(bits[0], load(kEvenWords.data()), bits[1]) & each16(7);
  streams.window = window_at(reader_->data(), before.bits);
  streams.window.shift(streams.used, 4);
  streams.passed = load(before.passed), streams.phases = load(before.phases);
  streams.left = _mm512_sub_epi16(each16(64), streams.passed & each16(63));
  streams.at_dc = _mm512_testn_epi16_mask(streams.passed, each16(63)), streams.busy = ~0u;

  UNROLLED for (int first = 0; first < kStepsOfARound; first += 4) {
    Vector tokens[2][4];  // by step; each quarter has four streams
    UNROLLED for (int i = 0; i < 4; ++i) {
      Vector after, value;
      streams.step(reader_->words(), next_phases, kStepsOfARound - 1 - first - i, after, value);
      tokens[0][i] = _mm512_unpacklo_epi16(after, value), tokens[1][i] = _mm512_unpackhi_epi16(after, value);
    }
    UNROLLED for (int half = 0; half < 2; ++half) {
      transpose_in_quarters(tokens[half]);
      UNROLLED for (int i = 0; i < 4; ++i) {
        store_quarters(tokens[half][i], this->tokens(4 * half + i, round) + first, 8 * sizeof *tokens_);
      }
    }
  }

  Places& after = places_[round + 1];
  const __m256i used[2] = {_mm512_castsi512_si256(streams.used), _mm512_extracti64x4_epi64(streams.used, 1)};
  UNROLLED for (int half = 0; half < 2; ++half) {
    const Vector bit = _mm512_add_epi32(bits[half] & each32(~7), _mm512_cvtepu16_epi32(used[half]));
    store(after.bits + 16 * half, _mm512_min_epu32(bit, each32(end_ + 1)));
  }
  store(after.passed, streams.passed), store(after.phases, streams.phases);
  return _mm512_mask_cmple_epu16_mask(~streams.busy, streams.used, each16(62 - 16));
}

void Wave::put(int stream, int round, Place place) {
  Places& all = places_[round];
  all.bits[stream] = std::min(place.bit, end_ + 1), all.passed[stream] = place.passed, all.phases[stream] = place.phase;
}

// Its token replaces that of the round's last step, which was idle. Damage may be that of a wrong guess, so it is only
// noted, and its block ended.
inline void Wave::read_rare_word(int stream, int round) {
  Place at = place(stream, round + 1);
  if (!reader_->read_any(at, tokens(stream, round)[kStepsOfARound - 1])) {
    damage_.push_back({stream, round});
    reader_->pass(at, 1, 64 - at.passed % 64);
  }
  put(stream, round + 1, at);
}

[[gnu::flatten]] void Wave::read(Place first, uint32_t piece, uint32_t overlap) {
  uint32_t goals[kStreams];
  for (int stream = 0; stream < kStreams; ++stream) {
    put(stream, 0, stream ? Place{first.bit + stream * piece, 0, 0} : first);
    goals[stream] = std::min(first.bit + (stream + 1) * piece + overlap, end_);
  }
  damage_.clear();
  int round = 0, left_short;
  do {
    uint32_t stopped = run_round(round);
    const uint32_t* bits = places_[round + 1].bits;
    left_short = __builtin_popcount(_mm512_kunpackw(_mm512_cmplt_epu32_mask(load(bits + 16), load(goals + 16)),
                                                    _mm512_cmplt_epu32_mask(load(bits), load(goals))));
    for (; stopped; stopped &= stopped - 1) read_rare_word(__builtin_ctz(stopped), round);
  } while (++round < kMostRounds && left_short > kMostLeftShort);
  rounds_ = round;
}

int Wave::first_round_from(int stream, uint32_t bit) const {
  const auto is_before = [&](const Places& all) { return all.bits[stream] < bit; };
  return std::partition_point(places_, places_ + rounds_ + 1, is_before) - places_;
}

int Wave::end_of_sound_rounds(int stream, int round) const {
  int end = places_[rounds_].bits[stream] <= end_ ? rounds_ : first_round_from(stream, end_ + 1) - 1;
  for (const Damage& damage : damage_) {
    if (damage.stream == stream && damage.round >= round) end = std::min(end, damage.round);
  }
  return end;
}

}  // namespace feedline::jpeg
#endif
