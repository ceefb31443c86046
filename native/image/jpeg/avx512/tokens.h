// A baseline scan as one token for each symbol, and the serial way of reading it.
#pragma once

#include "image/jpeg/avx512/short_words.h"

namespace feedline::jpeg {

// `after` counts coefficients in the file's order, 64 to a block, up to and with this one. It wraps round.
struct Token {
  uint16_t after;
  int16_t value;
};

// All that decoding needs to know of where it is.
struct Place {
  static constexpr int kInChroma = 32;

  uint32_t bit;
  uint16_t passed;  // coefficients, as a token counts them
  uint16_t phase;   // the block's number within the MCU, plus kInChroma; always 0 if all share their codes

  bool is_in_step_with(const Place& other) const {
    return bit == other.bit && phase == other.phase && passed % 64 == other.passed % 64;
  }
};

class SymbolReader {
 public:
  // False if the chroma components do not share their codes, or if the codes do not suit short words.
  bool start(const Frame& frame, const uint8_t* data) {
    const auto share_codes = [](const Component& a, const Component& b) {
      return a.dc_table == b.dc_table && a.ac_table == b.ac_table;
    };
    const bool is_gray = frame.components == 1;
    const Component &luma = frame.component[0], &chroma = frame.component[!is_gray];
    if (!is_gray && !share_codes(chroma, frame.component[2])) return false;
    data_ = data;
    codes_[0] = &frame.ac[luma.ac_table], codes_[1] = &frame.dc[luma.dc_table];
    codes_[2] = &frame.ac[chroma.ac_table], codes_[3] = &frame.dc[chroma.dc_table];
    // A stream could never find its number within the MCU from codes that are all the same.
    const int period = share_codes(luma, chroma) ? 1 : frame.blocks();
    for (int block = 0; block < period; ++block) {
      const int next = (block + 1) % period;
      next_phases[block] = next + (frame.component_of(next) ? Place::kInChroma : 0);
    }
    for (int i = 0; i < 4; ++i) {
      if (!words_.add(*codes_[i], i / 2, i % 2)) return false;
    }
    return true;
  }

  const uint8_t* data() const { return data_; }
  const ShortWords& words() const { return words_; }

  // False for damage, and then nothing has changed.
  bool read(Place& place, Token& token) const {
    const uint64_t bits = peek(data_, place.bit);
    const int left = 64 - place.passed % 64;
    const uint16_t entry = words_.entry(bits, place.phase & Place::kInChroma, left == 64);
    const int advance = static_cast<int16_t>(entry) >> ShortWords::kAdvanceShift;
    if (__builtin_expect(entry == ShortWords::kMissing || advance > left, 0)) return read_any(place, token);
    const int length = entry & ShortWords::kBitsMask, size = entry >> ShortWords::kSizeShift & 15;
    pass(place, length, std::min<unsigned>(advance, left));
    token = {place.passed, static_cast<int16_t>(signed_value(bits << (length - size), size))};
    return true;
  }

  // The same without the short words.
  bool read_any(Place& place, Token& token) const {
    const uint64_t bits = peek(data_, place.bit);
    const int left = 64 - place.passed % 64;
    const Code::Word word = codes_[2 * (place.phase >= Place::kInChroma) + (left == 64)]->find(bits);
    const Step step = step_of(word.symbol, word.length, left == 64);
    if (!word.length || !step.bits || (step.advance > left && step.advance != kEndOfBlock)) return false;
    pass(place, step.bits, std::min(step.advance, left));
    token = {place.passed, static_cast<int16_t>(signed_value(bits << word.length, step.size))};
    return true;
  }

  void pass(Place& place, int bits, int coefficients) const {
    place.bit += bits, place.passed += coefficients;
    const uint16_t phases[] = {place.phase, next_phases[place.phase % 16]};  // a branch would often be mispredicted
    place.phase = phases[place.passed % 64 == 0];
  }

  uint8_t next_phases[16] = {};

 private:
  const uint8_t* data_;
  const Code* codes_[4];
  ShortWords words_;
};

}  // namespace feedline::jpeg
