// Reads the annotations of a COCO file into flat arrays. What they mean, and what is wrong with them, is for Python.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

namespace feedline::coco {

constexpr int64_t kNoInteger = std::numeric_limits<int64_t>::min();

// The numbers that are known of each annotation. Python's `_RECORD` has the same order.
struct Record {
  int64_t text_start, text_end;
  int64_t image_id = kNoInteger, category_id = kNoInteger;
  int64_t iscrowd = 0;                                      // kNoInteger if it is neither a number nor a truth value
  int64_t mask_start = 0, mask_size = 0;                    // in `masks`; a size of -1 if the segmentation is malformed
  int64_t run_height = -1, run_width = -1, run_total = -1;  // of a run-length code
  int64_t keypoint_start = 0, keypoint_size = 0;            // likewise
  double box[4];                                            // NaN unless there are four numbers
};

struct Span {
  size_t start = 0, end = 0;
};

struct File {
  Span images, categories;  // empty if the key is missing
  std::vector<Record> records;
  std::vector<int32_t> masks;  // as masks.h describes
  std::vector<float> keypoints;
  int64_t error_at = -1;  // where the text stops being JSON, or COCO's
};

File parse(std::string_view text, bool with_masks, bool with_keypoints);

}  // namespace feedline::coco
