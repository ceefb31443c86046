// Decodes runs of a baseline scan's MCUs whose starts are known, several side by side, and hands them to the planes.
#pragma once

#include "image/jpeg/planes.h"
#include "image/jpeg/scan_bits.h"
#include "image/jpeg/seek_index.h"
#include "image/jpeg/values.h"
#include "instruction_set.h"

namespace feedline::jpeg {

struct Run {
  SeekPoint start;
  uint32_t end_bit;  // of the restart interval, or of the scan
  Span mcus;
};

class RunDecoder {
 public:
  explicit RunDecoder(InstructionSet set) : set_(set) {}

  // False if there is damage.
  bool decode(const Frame& frame, const ScanBits& bits, const Values& values, std::vector<Run>& runs, Planes& planes);

 private:
  static constexpr int kStreams = 2;
  static constexpr int kBufferedBlocks = 96;  // of each stream: together with the tables, they should fit the cache
  static_assert(kBufferedBlocks * ScanBits::kMostBytesOfABlock <= ScanBits::kPadding);

  // An array for each field, which the CPU can index by a state's number in one instruction.
  struct States {
    const ValueEntry* entries[kStates];
    uint32_t acts_as[kStates];  // itself; for the end of a block, the start of the next
    uint32_t place[kStates];    // in its block, of the coefficient that has led here
    intptr_t moves[kStates];    // `Stream::block` by that many bytes: a block's at its end, and otherwise none
  };

  struct Stream {
    uint64_t bit, state;
    Block* block;
  };

  void build_states();
  void store(Stream& stream, int16_t value) const;
  void step(Stream& stream, uint64_t& bits) const;
  bool stands_still(const Stream& stream) const;
  Block* end_of(int stream) { return std::end(buffers_[stream]); }
  bool step_side_by_side();
  void finish_block(Stream& stream) const;
  bool fill_a_buffer();
  int64_t next_mcus(const Run& run) const;
  void hand_over(Run& run, Block* end, Planes& planes) const;

  const InstructionSet set_;
  const Frame* frame_;
  const Values* values_;
  const uint8_t* data_;
  Stream streams_[kStreams];
  States states_;
  Block buffers_[kStreams][kBufferedBlocks];
};

}  // namespace feedline::jpeg
