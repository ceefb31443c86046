// A libFuzzer target: any bytes as a WebP file, against Pillow.
#include "image/webp.h"

#include "fuzz/pillow.h"

using namespace feedline;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static Pillow pillow;
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  if (format_of(file) != Format::kWebP) return 0;
  try {
    Buffer unused;
    WebPSource source(3, unused);
    source.open(file, 0);
    source.orientation();
  } catch (const Problem&) {
  }
  pillow.check(file);
  return 0;
}
