// Decodes a region of an ordinary JPEG with libjpeg-turbo, to the pixels that a whole decode has there.
#pragma once

#include <csetjmp>
#include <cstdio>
#include <string_view>

// clang-format off: jpeglib.h needs <cstdio> first.
#include <jpeglib.h>
// clang-format on

#include "image/pixels.h"

namespace feedline {

// Good for one picture: libjpeg would carry tables over to a later file that lacks its own.
class JpegSource final : public PixelSource {
 public:
  JpegSource(int channels, bool exact, Buffer& pixels);
  JpegSource(const JpegSource&) = delete;
  ~JpegSource() override { jpeg_destroy_decompress(&info_); }

  void open(std::string_view bytes);
  Size size() const { return {info_.image_width, info_.image_height}; }
  int orientation() const;
  int max_shrink() const override { return exact_ ? 1 : 8; }
  View read(const Region& region, int shrink) override;

 private:
  template <typename Calls>
  void guarded(Problem::Kind kind, Calls calls);
  static void fail(j_common_ptr info);
  static void warn(j_common_ptr info, int level);
  static void count_scans(j_common_ptr info);

  const int channels_;
  const bool exact_;
  Buffer& pixels_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_;
  char message_[JMSG_LENGTH_MAX];
};

}  // namespace feedline
