// Decodes a region of a PNG file to Pillow's pixels. What is irregular or rare is left to Pillow, as kNotNative.
#pragma once

#include "image/png/chunks.h"
#include "instruction_set.h"

namespace feedline {

class PngSource final : public PixelSource {
 public:
  // With no channels, it gives the stored bytes of a palette's indices or of grey.
  PngSource(int channels, InstructionSet set, Buffer& filtered, Buffer& pixels, bool header_only = false)
      : channels_(channels), set_(set), header_only_(header_only), filtered_(filtered), pixels_(pixels) {}

  static std::string library();

  // Unpacks all rows: only the checksum at their end tells that the first ones are right.
  void open(std::string_view bytes, int64_t max_pixels);
  Size size() const { return chunks_.size; }
  int orientation() const;
  View read(const Region& region, int shrink) override;

 private:
  void inflate();
  const uint8_t* filtered_row(int64_t y) const { return rows_ + y * row_bytes_; }  // its filter, and then its bytes

  const int channels_;
  const InstructionSet set_;
  const bool header_only_;  // for a job that asks for the size alone
  Buffer &filtered_, &pixels_;
  png::Chunks chunks_;
  const uint8_t* rows_;
  int64_t row_bytes_;
};

}  // namespace feedline
