// A libFuzzer target: transforms any bytes as a JPEG with libjpeg's decoder, and with ours before and after it has an
// index. All that succeed must give the same pixels, and the index must not change whether ours does.
#include <cstdlib>
#include <string>

#include "image/job.h"

using namespace feedline;

namespace {

std::optional<std::string> transformed(std::string_view file, SeekIndex* index, uint64_t seed) {
  constexpr int64_t kSide = 6;
  const uint64_t keys[] = {seed, seed + 1, seed + 2, seed + 3};
  Job job;
  job.program.steps = {RandomResizedCrop{{kSide, kSide}, {0.01, 1}, {0.2, 5}}, RandomFlip{0.5}, RandAugment{3, 20, 31},
                       ColorJitter{{0, 2}, {0, 2}, {0, 2}, {-0.5, 0.5}}};
  job.program.decoded_channels = seed % 4 ? 3 : 1;
  job.program.exact = seed % 3 == 0;
  job.program.max_pixels = 1 << 18;
  if (seed % 5 && avx2_kernels()) job.program.kernels = avx2_kernels();
  job.inputs = {file};
  job.keys = keys;
  job.seek_index = index;
  job.pictures.resize(1);
  if (ImageWorker(job).work()) return {};
  const uint8_t* pixels = job.pictures[0].memory.reserve(0);
  return std::string(pixels, pixels + kSide * kSide * job.program.decoded_channels);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  const uint64_t seed = std::hash<std::string_view>()(file);
  SeekIndex cold(0), warm(1 << 20);
  transformed(file, &warm, seed + 2);
  const auto plain = transformed(file, nullptr, seed), ours = transformed(file, &cold, seed);
  if (ours != transformed(file, &warm, seed) || (plain && plain != ours)) std::abort();
  return 0;
}
