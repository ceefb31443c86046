// Turns a scan's tokens into the blocks that a region needs, and hands those to the planes.
#pragma once

#include "image/jpeg/avx512/tokens.h"
#include "image/jpeg/planes.h"

namespace feedline::jpeg {

class Assembler {
 public:
  static constexpr int kMostTokens = 1 << 14;  // at once

  void start(const Frame& frame, Planes& planes);
  // The next tokens of the scan, whose counts are too low by `lag`. It overwrites them.
  AVX512 void add(Token* tokens, int count, uint16_t lag);

  int64_t blocks_started() const { return started_; }
  // A block is known to be whole when the next one starts.
  bool is_done() const { return next_.begin == end_; }
  int64_t blocks_needed() const { return end_ * blocks_; }

 private:
  static constexpr int kRingBlocks = 64, kGroupBlocks = 60;  // with the planes' rows, both should fit the cache

  AVX512 int find_blocks(Token* tokens, int count, uint16_t lag);
  void plan_group(int64_t mcu);
  void add_up_dc(int64_t end_mcu);
  AVX512 void hand_over();

  const Frame* frame_;
  Planes* planes_;
  int64_t blocks_, columns_;  // of an MCU, and of the frame
  int64_t started_, end_;     // blocks; the MCU after the last wanted
  Span next_;                 // the group of wanted MCUs that is being filled
  Buffer memory_;
  int16_t* differences_;  // of each block's DC coefficient from the one before it
  int64_t summed_;        // the MCUs that the predictors have
  int16_t predictors_[3];
  Token starts_[kMostTokens + 16];              // the DC tokens of the latest, each with its index for a count
  alignas(64) int16_t ring_[kRingBlocks * 64];  // in the file's order
  alignas(64) Block group_[kGroupBlocks];
};

}  // namespace feedline::jpeg
