// Reads a stretch of a baseline scan as 32 streams, one in each 16-bit lane of a vector.
//
// The streams go in rounds: each gets its next 64 bits, and takes eight steps. One that runs out of bits or meets a
// rare word idles for the rest of the round, and a rare word is then read serially. All but the first stream start from
// a guess, so their places after each round are kept, for the caller to find from where on they are right.
#pragma once

#include <vector>

#include "image/jpeg/avx512/tokens.h"
#include "instruction_set.h"

namespace feedline::jpeg {

class Wave {
 public:
  static constexpr int kStreams = 32, kStepsOfARound = 8, kMostRounds = 1024;

  void start(const SymbolReader& reader, uint32_t end_bit) { reader_ = &reader, end_ = end_bit; }
  // Each stream gets `piece` bits, and goes on for `overlap` more. A few may be left short of that, or all if
  // their symbols are so short that the rounds run out.
  AVX512 void read(Place first, uint32_t piece, uint32_t overlap);

  int rounds() const { return rounds_; }
  Place place(int stream, int round) const {  // before that round, or after the last
    const Places& all = places_[round];
    return {all.bits[stream], all.passed[stream], static_cast<uint8_t>(all.phases[stream])};
  }
  // An idle step gives a zero for the last coefficient of its block, which is still zero.
  Token* tokens(int stream, int round) { return &tokens_[stream][round * kStepsOfARound]; }
  int first_round_from(int stream, uint32_t bit) const;
  // The first round from that one on that has damage or goes beyond the scan, or else the number of rounds.
  int end_of_sound_rounds(int stream, int round) const;

 private:
  struct alignas(64) Places {
    uint32_t bits[kStreams];
    uint16_t passed[kStreams], phases[kStreams];  // a phase's upper byte means nothing
  };

  struct Damage {
    int stream, round;
  };

  void put(int stream, int round, Place place);
  AVX512 uint32_t run_round(int round);
  void read_rare_word(int stream, int round);

  const SymbolReader* reader_;
  uint32_t end_;
  int rounds_;
  std::vector<Damage> damage_;
  Places places_[kMostRounds + 1];
  // The extra tokens keep the streams in different sets of the cache.
  alignas(64) Token tokens_[kStreams][kMostRounds * kStepsOfARound + 16];
};

}  // namespace feedline::jpeg
