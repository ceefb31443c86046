// A libFuzzer target: any bytes as a COCO file, whose masks are then drawn, and as the header of a picture.
#include <cstdlib>

#include "coco/annotations.h"
#include "coco/masks.h"
#include "coco/picture_size.h"

using namespace feedline;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  coco::size_in_bytes(text, true);
  const coco::File file = coco::parse(text, true, true);
  if (file.error_at >= 0) return 0;
  if (file.images.end > size || file.categories.end > size) std::abort();
  std::vector<uint8_t> mask(9 * 9);
  for (const coco::Record& record : file.records) {
    if (record.keypoint_size > 0 && size_t(record.keypoint_start + record.keypoint_size) > file.keypoints.size()) {
      std::abort();
    }
    if (record.mask_size <= 0) continue;
    if (size_t(record.mask_start + record.mask_size) > file.masks.size()) std::abort();
    coco::MaskPainter().paint(file.masks.data() + record.mask_start, record.mask_size, 9, 9, mask.data());
  }
  return 0;
}
