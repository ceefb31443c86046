// Decodes a region of an ordinary JPEG with libjpeg-turbo, to the pixels that a whole decode has there.
#pragma once

#include <csetjmp>
#include <cstdio>
#include <string>
#include <string_view>

// clang-format off: jpeglib.h needs <cstdio> first.
#include <jpeglib.h>
// clang-format on

#include "image/scan.h"

namespace feedline {

// One thread's memory for decoding.
struct JpegScratch {
  Buffer pixels;
  Scan scan;
};

// Good for one picture: libjpeg would carry tables over to a later file that lacks its own.
class JpegSource final : public PixelSource {
 public:
  // Without an `index`, libjpeg does all the decoding, from the start of the file.
  JpegSource(int channels, bool exact, JpegScratch& scratch, SeekIndex* index);
  JpegSource(const JpegSource&) = delete;
  ~JpegSource() override { jpeg_destroy_decompress(&info_); }

  // Whether a file has no end marker, and yet every block of every scan.
  static bool lacks_only_end_marker(std::string_view bytes, int64_t max_pixels);

  void open(std::string_view bytes, int64_t max_pixels);
  Size size() const { return {info_.image_width, info_.image_height}; }
  int orientation() const;
  int max_shrink() const override { return exact_ ? 1 : 8; }
  View read(const Region& region, int shrink) override;

 private:
  template <typename Calls>
  void guarded(Problem::Kind kind, Calls calls);
  void start(std::string_view bytes);
  void read_header();
  View decode(const Region& region, int shrink, bool seeking);
  void take_over_entropy_decoding(Span columns);
  static boolean decode_mcu(j_decompress_ptr info, JBLOCKROW* blocks);
  static void fail(j_common_ptr info);
  static void warn(j_common_ptr info, int level);
  static void count_scans(j_common_ptr info);

  const int channels_;
  const bool exact_;
  JpegScratch& scratch_;
  SeekIndex* const index_;
  std::string_view bytes_, entropy_coded_;
  std::string ended_;    // a copy with the end marker, of a file that lacks it
  Span wanted_columns_;  // of MCUs
  int64_t row_start_ = 0, column_ = 0;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_;
  char message_[JMSG_LENGTH_MAX];
};

}  // namespace feedline
