// Decodes the MCUs that a region needs from a baseline scan, and as little else as it can.
#pragma once

#include "image/jpeg/runs.h"
#include "image/jpeg/walker.h"

namespace feedline::jpeg {

class BaselineDecoder {
 public:
  explicit BaselineDecoder(InstructionSet set) : set_(set), walker_(set), decoder_(set) {}

  // `file` starts with the scan's data. `points`, if given, has those known of this file, and gets the ones passed.
  // False for anything irregular, which is then for libjpeg to judge.
  bool decode(const Frame& frame, std::string_view file, std::vector<SeekPoint>* points, Planes& planes);

 private:
  void add_restart_intervals(const Frame& frame, const Region& wanted);
  bool add_rows(const Frame& frame, const Region& wanted, std::vector<SeekPoint>* points);

  const InstructionSet set_;
  ScanBits bits_;
  Values values_;
  Walker walker_;
  RunDecoder decoder_;
  std::vector<Run> runs_;
};

}  // namespace feedline::jpeg
