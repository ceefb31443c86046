// The entropy-coded data of one scan, without its stuffed bytes and restart markers.
#pragma once

#include <string_view>
#include <vector>

#include "image/pixels.h"

namespace feedline::jpeg {

constexpr std::string_view kEndMarker = "\xFF\xD9";

class ScanBits {
 public:
  // The decoders check their bounds only now and then, so this many zeros follow the data.
  static constexpr size_t kPadding = 24'576, kMostBytesOfABlock = 256;

  // Takes the scan off the start of `file`, which then starts with the next marker. False if it is irregular.
  bool read(std::string_view& file);

  const uint8_t* data() const { return data_; }
  // In bits: 0, the start of each later restart interval, and the end.
  const std::vector<uint32_t>& borders() const { return borders_; }

 private:
  Buffer buffer_;
  uint8_t* data_;
  std::vector<uint32_t> borders_;
};

}  // namespace feedline::jpeg
