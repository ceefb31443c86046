// Draws COCO's segmentations, with the pixels that pycocotools gives.
//
// A segmentation is a run of parts, and its mask is their union. A part starts with a number n. If that is positive, n
// coordinates of a polygon follow, x and y in turn, on the fine grid. Otherwise -n run lengths follow, which go down
// the columns and start with the background.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace feedline::coco {

constexpr int kFine = 5;           // steps of the fine grid in a pixel
constexpr double kFarthest = 1e8;  // so that the distance between two points fits in 32 bits

inline int32_t on_fine_grid(double coordinate) { return static_cast<int32_t>(kFine * coordinate + 0.5); }

class MaskPainter {
 public:
  // False if the parts do not fit their size or the picture.
  bool paint(const int32_t* parts, size_t size, int64_t height, int64_t width, uint8_t* out);

 private:
  // From this row down, the column changes between outside and inside.
  struct Crossing {
    int64_t column, row;
  };

  void cross_edge(const int32_t* from, const int32_t* to);
  bool cross_runs(const int32_t* runs, size_t count);
  void fill(uint8_t* out);

  int64_t height_ = 0, width_ = 0;
  std::vector<Crossing> crossings_;
  std::vector<uint8_t> inside_;
};

}  // namespace feedline::coco
