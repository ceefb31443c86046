// Reads picture files whole.
#pragma once

#include <string_view>

#include "image/pixels.h"

namespace feedline {

enum class Format { kOther, kJpeg, kPng, kWebP };

// By a file's start. A format that this build cannot decode is kOther.
Format format_of(std::string_view bytes);

// Gives nothing for kOther and for any failure: Python then opens the file, and reports what is wrong.
std::string_view read_picture_file(const std::string& path, int64_t max_bytes, Buffer& buffer);

}  // namespace feedline
