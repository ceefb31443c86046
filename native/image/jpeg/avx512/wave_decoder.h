// Decodes a baseline scan without restart markers in waves, down to the last MCU that a region needs.
//
// A Huffman stream that is entered at a wrong place soon falls into step by itself. A stream of a wave is used only
// from a place that the true reading has reached too, which goes on serially until it meets one. So no result depends
// on a guess.
#pragma once

#include "image/jpeg/avx512/assembler.h"
#include "image/jpeg/avx512/wave.h"
#include "image/jpeg/scan_bits.h"

namespace feedline::jpeg {

class WaveDecoder {
 public:
  // False if the frame's codes do not suit.
  bool start(const Frame& frame, const ScanBits& bits);
  // False if there is damage.
  AVX512 bool decode(Planes& planes);

 private:
  static constexpr int kMostHeld = 1024;
  static_assert(Wave::kMostRounds * Wave::kStepsOfARound <= Assembler::kMostTokens);

  uint32_t bits_needed() const;
  void pass_on_held();
  bool read_serially(uint32_t goal);
  bool join(int stream);

  const Frame* frame_;
  uint32_t end_;
  Place known_;
  SymbolReader reader_;
  Token held_[kMostHeld + 1];  // those that have been read serially
  int held_count_;
  Wave wave_;
  Assembler assembler_;
};

}  // namespace feedline::jpeg
