// One fused run of image transforms over a chunk of pictures. Any number of threads may work on it at once.
#pragma once

#include <atomic>
#include <string_view>
#include <variant>

#include "image/jpeg/seek_index.h"
#include "image/render.h"
#include "image/yuv.h"

namespace feedline {

struct JpegScratch;

// One alone is for tests, which must know who has decoded a file.
enum class JpegDecoders { kBoth, kOurs, kLibjpeg };

struct FilePath {
  std::string_view prefix, rest;
};
using Input = std::variant<FilePath, std::string_view, View, const YuvFrame*>;

struct Program {
  std::vector<Step> steps;
  std::optional<Normalization> normalization;
  int decoded_channels = 0;  // 0 for values as they are stored, which only PNG masks give natively
  bool exif = true, exact = false, masks = false;
  Item item = Item::kByte;
  int64_t max_pixels = 0, max_file_bytes = 0;
  InstructionSet instruction_set = InstructionSet::kPortable;
  JpegDecoders jpeg_decoders = JpegDecoders::kBoth;

  size_t item_bytes() const { return normalization ? normalization->item_bytes : 1; }
};

struct Picture {
  Buffer memory;
  Size size;
  int channels = 0, bucket = 0;
};

struct Job {
  Program program;
  std::vector<Input> inputs;
  SeekIndex* seek_index = nullptr;
  const uint64_t* keys = nullptr;  // [picture][step]
  // The results go side by side into `batch`, if there is one, and each into memory of its own otherwise.
  uint8_t* batch = nullptr;
  Size batch_size;
  int batch_channels = 0;
  size_t batch_stride = 0;
  std::vector<Job*> views;     // they get the same pictures, each of which is decoded once
  bool measures_only = false;  // it reads headers, and finds the results' sizes
  std::vector<Picture> pictures;
  std::atomic<size_t> next{0};
};

// One thread's part in a job.
class ImageWorker {
 public:
  struct Stop {
    size_t row;
    Problem problem;
  };

  explicit ImageWorker(Job& job) : job_(job), renderer_(kernels_for(job.program.instruction_set), job.program.item) {}

  // Takes pictures until none is left or one has a problem.
  std::optional<Stop> work();
  // `orientation` is for pixels that are decoded already.
  std::optional<Stop> work_on(size_t row, const Input& input, int orientation = 1);

 private:
  void decode(size_t row, std::string_view bytes);
  void transform(size_t row, PixelSource& source, Size size, int channels, int orientation);
  Plan plan_for(const Job& job, size_t row, Size size, int channels, int orientation) const;
  void render(Job& job, size_t row, const Plan& plan, PixelSource& source, int channels);
  View carry_out(const Operation& operation, const View& input, PixelSource& source);
  void check_pixels(Size size, Problem::Kind kind, const char* subject) const;

  Job& job_;
  Renderer renderer_;
  Buffer file_, unpacked_, pixels_, between_[2];
  std::shared_ptr<JpegScratch> jpeg_;
};

}  // namespace feedline
