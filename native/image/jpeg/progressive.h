// Decodes the MCUs that a region needs from the scans of a progressive file.
//
// A later scan's bits can be read only if it is known which coefficients are still zero. One word for each block says
// that, so blocks outside the region need nothing else, and runs of zeros are found without looking at coefficients.
#pragma once

#include "image/jpeg/planes.h"
#include "image/jpeg/scan_bits.h"

namespace feedline::jpeg {

class ProgressiveDecoder {
 public:
  explicit ProgressiveDecoder(InstructionSet set) : set_(set) {}

  // `file` starts with the first scan's marker; later codes replace those of `frame`. False for anything irregular or
  // unusual, which is then for libjpeg.
  bool decode(Frame& frame, std::string_view file, Planes& planes);

 private:
  struct Scan {
    int count;
    struct {
      int component, dc_table, ac_table;
    } parts[3];
    int first, last;  // the band of coefficients
    int low_bit;      // the lowest that it gives of them
    bool refines;     // by one bit
  };

  bool read_codes(std::string_view segment);
  bool read_header(std::string_view segment, Scan& scan);
  bool decode_scan(const Scan& scan);
  bool decode_dc(const Scan& scan);
  bool decode_ac(const Scan& scan);
  Size blocks_of(int component) const;
  Block* block_at(int component, int64_t x, int64_t y) const;

  const InstructionSet set_;
  Frame* frame_;
  Region wanted_;
  ScanBits bits_;
  int8_t low_bits_[3][64];  // that are known, by component and coefficient; -1 for none
  std::vector<uint64_t> nonzero_[3];
  mutable std::vector<Block> blocks_;  // of the wanted MCUs
};

}  // namespace feedline::jpeg
