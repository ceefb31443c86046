// Decodes the MCUs that a region needs from a baseline scan, and as little else as it can.
#pragma once

#include "image/jpeg/runs.h"
#include "image/jpeg/walker.h"

namespace feedline::jpeg {

class WaveDecoder;

class BaselineDecoder {
 public:
  explicit BaselineDecoder(InstructionSet set) : set_(set), walker_(set), decoder_(set) {}

  // `scan` is the rest of `file` from the scan's data on, and `index` may be null. False for anything irregular, which
  // is then for libjpeg to judge.
  bool decode(const Frame& frame, std::string_view file, std::string_view scan, SeekIndex* index, Planes& planes);

 private:
  std::optional<bool> decode_in_waves(const Frame& frame, Planes& planes);
  bool add_rows_with(SeekIndex& index, const Frame& frame, std::string_view file, const Region& wanted);
  void add_restart_intervals(const Frame& frame, const Region& wanted);
  bool add_rows(const Frame& frame, const Region& wanted, std::vector<SeekPoint>* points);

  const InstructionSet set_;
  ScanBits bits_;
  Values values_;
  Walker walker_;
  RunDecoder decoder_;
  std::vector<Run> runs_;
  std::vector<SeekPoint> points_;
  std::shared_ptr<WaveDecoder> waves_;
};

}  // namespace feedline::jpeg
