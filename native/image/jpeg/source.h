// Decodes a region of a JPEG, to the pixels that libjpeg-turbo gives there for the whole. libjpeg reads the header, and
// gets every file that our own decoders do not take.
#pragma once

#include <csetjmp>
#include <cstdio>
#include <string>
#include <string_view>

// clang-format off: jpeglib.h needs <cstdio> first.
#include <jpeglib.h>
// clang-format on

#include "image/jpeg/baseline.h"
#include "image/jpeg/progressive.h"

namespace feedline {

// One thread's memory for decoding.
struct JpegScratch {
  explicit JpegScratch(InstructionSet set) : planes(set), baseline(set), progressive(set) {}

  jpeg::Frame frame;
  jpeg::Planes planes;
  jpeg::BaselineDecoder baseline;
  jpeg::ProgressiveDecoder progressive;
};

// Good for one picture: libjpeg would carry tables over to a later file that lacks its own.
class JpegSource final : public PixelSource {
 public:
  // Without `scratch`, libjpeg does all the decoding. `index` may be null too.
  JpegSource(int channels, bool exact, Buffer& pixels, JpegScratch* scratch, SeekIndex* index);
  JpegSource(const JpegSource&) = delete;
  ~JpegSource() override { jpeg_destroy_decompress(&info_); }

  // Whether a file has no end marker, and yet every block of every scan.
  static bool lacks_only_end_marker(std::string_view bytes, int64_t max_pixels);

  void open(std::string_view bytes, int64_t max_pixels);
  Size size() const { return {info_.image_width, info_.image_height}; }
  int orientation() const;
  int max_shrink() const override { return exact_ ? 1 : 8; }
  View read(const Region& region, int shrink) override;
  bool has_used_libjpeg() const { return info_.output_scanline; }

 private:
  template <typename Calls>
  void guarded(Problem::Kind kind, Calls calls);
  void start(std::string_view bytes);
  bool describe(jpeg::Frame& frame) const;
  bool decode_with_our_own(JpegScratch& scratch, const Region& region, int shrink);
  View decode_with_libjpeg(const Region& region, int shrink);
  static void fail(j_common_ptr info);
  static void warn(j_common_ptr info, int level);
  static void count_scans(j_common_ptr info);

  const int channels_;
  const bool exact_;
  Buffer& pixels_;
  JpegScratch* const scratch_;
  SeekIndex* const index_;
  std::string_view bytes_, entropy_coded_;
  std::string ended_;  // a copy with the end marker, of a file that lacks it
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_;
  char message_[JMSG_LENGTH_MAX];
};

}  // namespace feedline
