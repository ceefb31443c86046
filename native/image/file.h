// Reads JPEG files whole.
#pragma once

#include <string_view>

#include "image/pixels.h"

namespace feedline {

inline bool looks_like_jpeg(std::string_view bytes) { return bytes.substr(0, 3) == "\xFF\xD8\xFF"; }

// Gives nothing for any other file and for any failure: Python then opens the file, and reports what is wrong.
std::string_view read_jpeg_file(const std::string& path, int64_t max_bytes, Buffer& buffer);

}  // namespace feedline
