// What the fuzz targets for pictures share: one decode, whole or of a random crop.
#pragma once

#include <cstdlib>
#include <string>

#include "image/file.h"
#include "image/job.h"

namespace feedline {

struct Attempt {
  uint64_t seed;
  bool is_cropped;
  InstructionSet set = best_instruction_set();
  JpegDecoders jpeg_decoders = JpegDecoders::kBoth;
  SeekIndex* index = nullptr;

  int channels() const { return seed % 4 ? 3 : 1; }

  // The pixels, or none if the input is refused or left to Pillow.
  std::optional<std::string> on(const Input& input) const {
    const uint64_t keys[] = {seed, seed + 1};
    const int64_t side = 1 << seed / 4 % 6;
    Job job;
    if (is_cropped) job.program.steps = {RandomResizedCrop{{side, side + 1}, {0.01, 1}, {0.2, 5}}, RandomFlip{0.5}};
    job.program.decoded_channels = channels();
    job.program.exif = seed % 7 == 0 && is_cropped && format_of_input(input) == Format::kJpeg;
    job.program.max_pixels = 1 << 17;
    job.program.instruction_set = set;
    job.program.jpeg_decoders = jpeg_decoders;
    job.keys = keys;
    job.seek_index = index;
    job.pictures.resize(1);
    if (ImageWorker(job).work_on(0, input)) return {};
    Picture& picture = job.pictures[0];
    const uint8_t* pixels = picture.memory.reserve(0);
    return std::string(pixels, pixels + picture.size.width * picture.size.height * channels());
  }

 private:
  static Format format_of_input(const Input& input) {
    const auto* bytes = std::get_if<std::string_view>(&input);
    return bytes ? format_of(*bytes) : Format::kOther;
  }
};

}  // namespace feedline
