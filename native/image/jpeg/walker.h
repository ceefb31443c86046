// Finds where the MCUs of a baseline scan start, without decoding their coefficients.
//
// A Huffman stream that is entered at a wrong place soon falls into step by itself. So a stretch of the scan is cut
// into equal pieces, which are walked side by side, each from a guess that an MCU starts there. A piece is used only
// from a block whose first bit and number within the MCU the walk before it has reached too. No result depends on a
// guess.
#pragma once

#include <optional>

#include "image/jpeg/frame.h"
#include "image/jpeg/leaps.h"
#include "image/jpeg/scan_bits.h"
#include "image/jpeg/seek_index.h"
#include "image/jpeg/values.h"
#include "instruction_set.h"

namespace feedline::jpeg {

class Walker {
 public:
  explicit Walker(InstructionSet set) : set_(set) {}

  // From that MCU, which starts at `point`. No MCU after `last` will be asked for.
  void start(const Frame& frame, const ScanBits& bits, const Values& values, int64_t mcu, SeekPoint point,
             int64_t last);
  // In ascending order. None if there is damage on the way.
  std::optional<SeekPoint> point_at(int64_t mcu);

 private:
  static constexpr int kStreams = 3;
  static constexpr uint32_t kDamaged = 1u << 31;  // is added to the start of a block that has damage

  // An array for each field, which the CPU can index by a state's number in one instruction.
  struct States {
    const Leap* leaps[kStates];
    uint32_t acts_as[kStates];      // itself; for the end of a block, the start of the next
    intptr_t keeps_bytes[kStates];  // of what a step writes: all at the start of a block, and otherwise none
  };

  struct Stream {
    uint64_t bit, state;
    uint32_t* out;  // for the start of the next block
  };

  void build_states();
  void step(Stream& stream, uint64_t& bits) const;
  bool stands_still(const Stream& stream) const;
  void pass_damage(Stream& stream) const;
  void enter_next_block(Stream& stream) const;
  void step_side_by_side();
  void walk_pieces(uint64_t piece);
  void join(Stream& known, const uint32_t* guessed, const Stream& after, uint64_t limit) const;
  void walk_on();
  bool pass(int64_t mcus);

  const InstructionSet set_;
  const Frame* frame_;
  const Values* values_;
  const uint8_t* data_;
  uint32_t end_;
  int period_;  // after how many blocks the tables repeat
  int64_t mcu_, last_;
  int16_t predictors_[3];
  Buffer memory_;
  uint32_t *starts_, *next_, *starts_end_;  // of the blocks that the latest stretch has found; `next_` is at `mcu_`
  Leaps leaps_[3];
  Stream streams_[kStreams];
  int64_t refills_left_;
  States states_;
};

}  // namespace feedline::jpeg
