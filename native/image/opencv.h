// cv::resize as CNTK used it: a fixed number of taps with no antialiasing, and 11-bit weights for bytes.
#pragma once

#include <vector>

#include "image/geometry.h"

namespace feedline {

// `Item` is uint8_t or float. The pixels of a View are bytes in either case.
template <typename Item>
class OpenCvResize {
 public:
  explicit OpenCvResize(const Pass& pass);

  // What it reads, counted along the axes of pass.before.
  Region inputs() const { return {across_.inputs, down_.inputs}; }
  // Row y of pass.after, with its padding. `source` holds `inputs()`.
  const uint8_t* row(const View& source, int64_t y);

 private:
  using Weight = std::conditional_t<std::is_same_v<Item, float>, float, int16_t>;
  using Sum = std::conditional_t<std::is_same_v<Item, float>, float, int32_t>;

  struct Taps {
    Span inputs;
    std::vector<int32_t> indices;  // [output][tap], from inputs.begin
    std::vector<Weight> weights;
  };

  Taps taps_for(int64_t length, int64_t scaled, const Axis& shown) const;
  const Sum* widened(const View& source, int32_t y);
  template <int kTaps, int kChannels>
  void across(const Item* row, int channels, Sum* out) const;

  const Pass& pass_;
  const int count_;  // of taps
  const Taps across_, down_;
  std::vector<Sum> rows_;
  std::vector<int32_t> held_;  // which source row each of rows_ was made from
  std::vector<Item> out_;
};

}  // namespace feedline
